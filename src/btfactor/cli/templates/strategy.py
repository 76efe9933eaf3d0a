"""A strategy to start from. Edit it, then `btfactor run config.yaml`."""

import btfactor as bf


class MyStrategy(bf.Strategy):
    """Long the past winners and short the losers, each judged by its return over its risk."""

    # Typed fields are the parameters that the YAML can set.
    lookback: int = 252  # bars
    fraction: float = 0.2  # of the names, on each side

    def decide(self, view: bf.View) -> bf.Weights:
        # Bars x assets, ending now. The view holds nothing later, and NaN where history is short.
        returns = view.frame("return", self.lookback)
        score = (returns.mean() / returns.std()).where(returns.count() > self.lookback / 2)
        return bf.long_short(score, fraction=self.fraction, where=view.universe)
