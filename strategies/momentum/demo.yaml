name: momentum
data:
  synthetic: {momentum: 2.5, reversal: 4}
strategy:
  class: momentum
  lookback: 252
  skip: 21
start: 2019-12-31
rebalance: monthly
costs: {trade_bps: 5, borrow_bps_per_year: 50}
limits: {gross: 1.0}
