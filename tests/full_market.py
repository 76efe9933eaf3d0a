"""A market with every field that a friction reads, gaps included, and terms that use them all."""

import numpy as np

import btfactor as bf

COSTS = bf.Costs(
    trade_bps=2,
    per_share=0.005,
    minimum_commission=1,
    sales_tax_bps=5,
    quoted_spreads=True,
    impact=1,
    quoted_borrow=True,
    financing_bps_per_year=50,
)
LIMITS = bf.Limits(
    gross=2,
    net=0.3,
    position=0.15,
    turnover=1,
    groups={"sector": 0.1},
    beta=0.2,
    factors={"SMB": 0.1},
    volatility_target=0.08,
    shortable_only=True,
    participation=0.02,
    lot_size=100,
    minimum_trade=20_000,
)


def full_market(assets=40, years=2, seed=0):
    market = bf.synthetic_market(assets, years, seed=seed, factors=True)
    random, shape = np.random.default_rng(seed), market.returns.shape
    panels = {
        "open": market.field("close") * random.lognormal(0, 0.01, shape),
        "half_spread": random.lognormal(-7, 0.5, shape),
        "borrow_bps_per_year": random.lognormal(4, 1, shape),
        "shortable": (random.random(shape) < 0.9).astype(float),
    }
    panels = {name: np.where(random.random(shape) < 0.05, np.nan, values) for name, values in panels.items()}
    return market.replace(panels={**market.panels, **panels})
