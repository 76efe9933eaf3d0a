# Indonesian stocks with accounts, 2019-2025: momentum, value and quality.
name: jkse_fundamentals
data:
  returns: idx/daily.parquet
  fundamentals: {path: idx/fundamentals.csv, lag_months: 4} # the file has no publication dates
  screens: {has_fundamentals: true} # or the network could learn which firms the vendor went on to cover
  benchmark: cap_weight
strategy:
  class: factor_direction
start: 2023-08-31 # the 75/25 split: one fit on all that came before
capital: 1000000000 # rupiah
costs: {buy_bps: 15, sell_bps: 15, sales_tax_bps: 10, quoted_spreads: true}
limits: {lot_size: 100, participation: 0.1}
