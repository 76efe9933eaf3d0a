name: reversal
data:
  synthetic: {momentum: 2.5, reversal: 4}
strategy:
  class: reversal
  lookback: 5
start: 2019-12-31
rebalance: weekly
costs: {trade_bps: 5, borrow_bps_per_year: 50}
limits: {gross: 1.0}
