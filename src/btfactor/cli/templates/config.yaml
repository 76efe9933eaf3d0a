# yaml-language-server: $schema=schema.json
name: my_strategy

data:
  synthetic: {assets: 100, years: 8}
  # For your own data, replace that line with these. Paths start from this file's folder, or from --data.
  # prices: prices.csv        # adjusted for splits and dividends; or returns: returns.csv
  # universe: members.csv     # asset, start, end. Without it, today's survivors will flatter you
  # benchmark: equal_weight   # or a file
  # risk_free: 0.02           # an annual rate, or a file

strategy:
  class: ./strategy.py:MyStrategy
  lookback: 252
  fraction: 0.2

rebalance: monthly            # daily, weekly, monthly, quarterly or yearly
capital: 1000000
costs: {trade_bps: 5, borrow_bps_per_year: 50}
limits: {position: 0.1}       # also gross, net, turnover, long_only

# `btfactor sweep` tries every combination. `btfactor run` ignores this block.
sweep:
  vary:
    strategy.lookback: [63, 126, 252]
    strategy.fraction: [0.1, 0.2, 0.3]
