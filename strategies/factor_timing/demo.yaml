# Synthetic factors, each of which follows one other factor and opposes a second, a month later.
name: factor_timing
data:
  synthetic: {kind: factors, assets: 16, years: 30, lead_lag: 0.3}
strategy:
  class: factor_timing
  members: 10
  epochs: 40
walk_forward: {train: 240, every: 60}
costs: {trade_bps: 5}
