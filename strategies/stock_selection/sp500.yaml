# The strategy of csi300.yaml, unchanged, on the S&P 500. Inputs that need other columns are left out.
name: sp500
data:
  # Only firms that lasted to 2024 have a market cap, so it is neither an input nor the benchmark.
  # From 2021, a missing traded value marks a firm that will leave the index, and a model would learn that.
  returns: {path: sp500/daily.parquet, ignore: [market_cap, traded_value]}
  universe: sp500/members.csv
  benchmark: equal_weight
strategy:
  class: stock_selection
  inputs:
    - alpha158
    - _market: universe_mean(ret)
      _own: ret - _market * beta
      _turnover: traded_value / market_cap
      _night: open / delay(close, 1) - 1
      _day: close / open - 1
      _range: high / low - 1
      _paid: (1 + ret) * delay(raw(close), 1) / raw(close) - 1
      # Past returns, beyond the market's
      own_1: _own
      own_5: ts_sum(_own, 5)
      own_20: ts_sum(_own, 20)
      own_60: ts_sum(_own, 60)
      own_momentum: delay(ts_mean(_own, 220) / ts_std(_own, 220), 20)
      half_year: delay(close, 20) / delay(close, 120)
      year: delay(close, 20) / delay(close, 240)
      years_before: delay(close, 240) / delay(close, 720)
      from_high: close / ts_max(close, 240)
      from_cost: close * ts_sum(volume, 120) / ts_sum(close * volume, 120)
      # Overnight and intraday returns
      night_1: _night
      night_20: ts_mean(_night, 20)
      night_120: ts_mean(_night, 120)
      night_size: ts_mean(abs(_night), 20)
      day_5: ts_mean(_day, 5)
      day_20: ts_mean(_day, 20)
      late_5: ts_mean(close / vwap, 5)
      late_20: ts_mean(close / vwap, 20)
      # Returns on busy days reverse, and those on quiet days go on
      busy_20: ts_cov(_own, log(traded_value), 20)
      quiet_120: ts_mean(where(abs(ret) < ts_std(ret, 60), _own, 0), 120)
      narrow_120: ts_mean(where(_range < ts_mean(_range, 60), _own, 0), 120)
      # Risk and lottery
      market_beta: beta
      own_risk_20: ts_std(_own, 20)
      own_risk_240: ts_std(_own, 240)
      own_share: 1 - ts_rsquare(ret, _market, 20)
      risk_change: ts_std(ret, 20) / ts_std(ret, 240)
      best_day: ts_max(ret, 20)
      skew: ts_skew(_own, 60)
      # Trading
      log_size: size
      turnover_5: ts_mean(_turnover, 5)
      turnover_20: ts_mean(_turnover, 20)
      turnover_240: ts_mean(_turnover, 240)
      turnover_risk: ts_std(_turnover, 20)
      abnormal_5: ts_mean(traded_value, 5) / ts_mean(traded_value, 60)
      abnormal_20: ts_mean(volume, 20) / ts_mean(volume, 240)
      uneven_20: ts_std(traded_value, 20) / ts_mean(traded_value, 20)
      amihud: illiquidity
      # Value, as far as prices show it: a small gap between the total return and the price's is a dividend
      dividend_yield: ts_sum(where(_paid > 0.002 and _paid < 0.09, _paid, 0), 250)
      share_price: raw(close)
  horizon: [2, 5, 10, 20]
  label: rank
  neutral: [size] # the small-stock premium is one bet, however many names carry it
  sample_every: 4
  models:
    - ridge
    - model: lightgbm
      trees: 250
      learning_rate: 0.03
      num_leaves: 31
      min_data_in_leaf: 300
      feature_fraction: 0.2
      bagging_fraction: 0.7
      bagging_freq: 1
      lambda_l2: 100
      max_bin: 31
  portfolio: {rule: optimal, tracking_error: 0.015, risk: {model: fundamental}}
start: 2016-12-31
rebalance: daily
walk_forward: {every: 244}
capital: 100000000
costs: {trade_bps: 5}
limits:
  long_only: true
  net: [1, 1]
  active: {position: 0.02, beta: 0.02}
