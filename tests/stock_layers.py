"""The CNN-Transformer as published, in stock torch layers: what the tests and the benchmark compare with."""

from torch import Tensor, nn

from btfactor.strategies.residual_sharpe.networks import CnnTransformer


class StockLayers(nn.Module):
    """Shares the weights of a `network` that takes no previous weight. Maps running sums to scores."""

    def __init__(self, network: CnnTransformer) -> None:
        super().__init__()
        filters = network.first.out_channels
        rate = network.drop.p
        pad = nn.ConstantPad1d((network.first.kernel_size[0] - 1, 0), 0.0)
        self.normalise = nn.InstanceNorm1d(1)
        self.convolve = nn.Sequential(
            pad, network.first, nn.ReLU(), nn.InstanceNorm1d(filters), pad, network.second, nn.ReLU()
        )
        self.encoder = layer = nn.TransformerEncoderLayer(
            filters, network.attention.num_heads, network.widen.out_features, rate, batch_first=True
        )
        layer.self_attn.in_proj_weight = network.attention.in_proj_weight
        layer.self_attn.in_proj_bias = network.attention.in_proj_bias
        layer.self_attn.out_proj = network.attention.out_proj
        layer.linear1 = network.widen
        layer.linear2 = network.narrow
        layer.norm1 = network.mixed
        layer.norm2 = network.final
        self.score = network.score

    def forward(self, paths: Tensor) -> Tensor:
        window = self.normalise(paths[:, None])
        return self.score(self.encoder((self.convolve(window) + window).mT)[:, -1])[:, 0]
