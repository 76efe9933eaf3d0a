name: boosting
data:
  synthetic: {assets: 200, years: 10}
strategy:
  class: boosting
walk_forward: {train: 1008, every: 252, expanding: true}
costs: {trade_bps: 5}
