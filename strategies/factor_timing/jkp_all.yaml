# All 153 factors, each with its own drivers and 50 networks, refitted every year on the last 20.
name: all_factor_timing
data:
  returns: factors/jkp_usa_153_monthly.csv
  self_financing: true
  benchmark: equal_weight
strategy:
  class: factor_timing
  trade: scaled
start: 1999-12-31
end: 2020-12-31
walk_forward: {train: 240, every: 12}
