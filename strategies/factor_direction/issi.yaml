# The Sharia index, 2015-2021, long and short for comparison with jkse.yaml. Shorting is not compliant.
name: issi
data:
  returns: idx/daily.parquet
  universe: idx/issi_members.csv
  benchmark: cap_weight # the index file stops in February 2021
strategy:
  class: factor_direction
  factors: [momentum]
start: 2020-03-31 # the 75/25 split: one fit on all that came before
end: 2021-12-30 # where the membership file ends
capital: 1000000000 # rupiah
costs: {buy_bps: 15, sell_bps: 15, sales_tax_bps: 10, quoted_spreads: true}
limits: {lot_size: 100, participation: 0.1}
