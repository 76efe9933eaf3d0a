"""History: what `signals` computes on."""

import numpy as np
import pandas as pd

from btfactor.api.feed import Fields, Reads
from btfactor.data.benchmark import benchmark_weights, series_values
from btfactor.data.market import Market
from btfactor.ledger.coverage import require_current


class History:
    """Every field as a dates x assets DataFrame: `history["return"]`.

    The columns include names before they join, so mask with `history.universe` before comparing across them.
    """

    def __init__(self, market: Market, bar: int, stale_exit_return: float = 0.0) -> None:
        self._stale_exit_return = stale_exit_return
        self._fields = Fields(market)
        self._bars = np.arange(bar + 1)
        self.dates = market.dates[: bar + 1]
        self.assets = market.assets.take(np.arange(market.known[bar]))
        self.fields = market.fields
        self.frequency = market.frequency
        groups = market.groups
        self.groups = pd.DataFrame(index=self.assets) if groups is None else groups.loc[self.assets]
        self.reads = Reads()

    def __getitem__(self, field: str) -> pd.DataFrame:
        values = self._fields.rows(field, self._bars, len(self.assets))
        self.reads.add_fields([field], len(self._bars) - 1)
        return pd.DataFrame(values, self.dates, self.assets, copy=False)

    def __contains__(self, field: str) -> bool:
        return field in self.fields

    @property
    def universe(self) -> pd.DataFrame:
        """Dates x assets: true where the asset was in `view.universe`."""
        return self["universe"]

    @property
    def risk_free(self) -> pd.Series:
        """The decimal return of cash on each bar."""
        market = self._fields.market
        require_current(market.risk_free, market, self._bars[-1], "risk_free")
        return pd.Series(market.risk_free[self._bars], self.dates)

    def series(self, name: str) -> pd.Series:
        """A market-wide series by date, as known at each close. "benchmark" is its total-return index."""
        values = series_values(self._fields.market, name, self._stale_exit_return)
        if name == "benchmark":
            require_current(values, self._fields.market, self._bars[-1], name)
        return pd.Series(values[self._bars], self.dates, name=name)

    @property
    def benchmark_weights(self) -> pd.DataFrame:
        """Dates x assets: what the benchmark held at each close."""
        values = benchmark_weights(self._fields.market)[self._bars, : len(self.assets)]
        return pd.DataFrame(values, self.dates, self.assets, copy=False)
