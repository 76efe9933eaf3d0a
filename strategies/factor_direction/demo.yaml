# The market of the other demos, whose momentum is too faint to learn from five years.
# With --set data.synthetic.momentum=3 the network learns it.
name: factor_direction
data:
  synthetic: {seed: 0}
strategy:
  class: factor_direction
  selection: ic
start: 2019-12-31
costs: {trade_bps: 5, borrow_bps_per_year: 50}
