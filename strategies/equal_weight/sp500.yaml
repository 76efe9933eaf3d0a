name: equal_weight
data:
  returns: sp500/daily.parquet
  universe: sp500/members.csv
  benchmark: sp500/spy.csv
  risk_free: factors/F-F_Research_Data_5_Factors_2x3_daily.csv
  groups: sp500/sectors.csv
strategy:
  class: equal_weight
start: 2016-01-01
end: 2024-08-31
rebalance: monthly
costs: {trade_bps: 5, borrow_bps_per_year: 50}
limits: {gross: 1.0}
