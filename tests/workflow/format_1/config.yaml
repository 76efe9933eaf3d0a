# A record of a run made in Python. It names no data, so it cannot be rerun.
name: format 1
strategy:
  class: Trend
start: null
end: null
rebalance: monthly
delay: 0
fill: close
capital: 1000000.0
costs:
  trade_bps: 10
  buy_bps: null
  sell_bps: null
  per_share: 0.0
  minimum_commission: 0.0
  sales_tax_bps: 0.0
  half_spread_bps: 0.0
  quoted_spreads: false
  impact: 0.0
  borrow_bps_per_year: 0.0
  quoted_borrow: false
  financing_bps_per_year: 0.0
limits:
  gross: null
  net: null
  position: null
  turnover: 0.8
  long_only: false
  groups: null
  beta: null
  factors: null
  volatility_target: null
  no_short: []
  shortable_only: false
  participation: null
  lot_size: null
  minimum_trade: null
walk_forward:
  train: null
  every: null
  expanding: false
seed: 0
stale_exit_return: 0.0
