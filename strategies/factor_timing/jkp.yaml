# The published study: the value factor, trained on 1980-1999 and traded over 2000-2020.
name: value_timing
data:
  returns: factors/jkp_usa_153_monthly.csv
  self_financing: true
strategy:
  class: factor_timing
  target: be_me
start: 1999-12-31
end: 2020-12-31
walk_forward: {train: 240}
