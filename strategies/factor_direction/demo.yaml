name: factor_direction
data:
  synthetic: {momentum: 2.5, reversal: 4}
strategy:
  class: factor_direction
  selection: ic
start: 2019-12-31
costs: {trade_bps: 5, borrow_bps_per_year: 50}
