# All Indonesian stocks, 2015-2025. Only momentum reaches back that far.
name: jkse
data:
  returns: idx/daily.parquet
  benchmark: cap_weight # the index file stops in February 2021
strategy:
  class: factor_direction
  factors: [momentum]
start: 2022-07-31 # the 75/25 split: one fit on all that came before
capital: 1000000000 # rupiah
costs: {buy_bps: 15, sell_bps: 15, sales_tax_bps: 10, quoted_spreads: true}
limits: {lot_size: 100, participation: 0.1}
