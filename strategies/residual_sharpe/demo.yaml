# A short training of the published network.
name: residual_sharpe
data:
  synthetic: {momentum: 2.5, reversal: 4}
strategy:
  class: residual_sharpe
  epochs: 10
  warm_start: true
start: 2019-12-31
rebalance: daily
walk_forward: {train: 500, every: 250}
costs: {trade_bps: 5, borrow_bps_per_year: 50}
limits: {gross: 1.0}
