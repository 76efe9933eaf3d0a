# A long-only CSI500 fund, against the index's own weights. Every choice was made on data up to 2022.
name: csi500
data:
  returns: csi500/daily.parquet
  universe: csi500/members.csv
  benchmark: {weights: csi500/weights.csv}
  calendar: XSHG
strategy:
  class: stock_selection
  inputs:
    _market: universe_mean(ret)
    _own: ret - _market * beta
    _night: open / delay(close, 1) - 1
    _range: high / low - 1
    _turnover: traded_value / market_cap
    _paid: (1 + ret) * delay(raw(close), 1) / raw(close) - 1
    day_return: ret
    day_surprise: ret / ts_std(ret, 60, min_bars=10)
    day_high: high / close - 1
    day_low: low / close - 1
    day_late: close / vwap - 1
    day_place: (close - low) / (high - low)
    day_range: log(_range / ts_mean(_range, 20, min_bars=5))
    night_1: _night
    night_120: ts_mean(_night, 120)
    volume_1: log(volume / delay(volume, 1))
    volume_60: log(volume / ts_mean(volume, 60, min_bars=10))
    volume_240: log(ts_mean(volume, 20) / ts_mean(volume, 240))
    volume_price: ts_corr(close, log(volume), 10)
    volume_return: ts_corr(_own, log(traded_value), 20)
    volume_uneven: ts_std(traded_value, 20) / ts_mean(traded_value, 20)
    liquidity_1: log(_turnover)
    liquidity_240: log(ts_mean(_turnover, 240))
    liquidity_amihud: log(illiquidity)
    liquidity_size: size
    trend_5: close / ts_mean(close, 5) - 1
    trend_20: close / ts_mean(close, 20) - 1
    trend_60: close / ts_mean(close, 60) - 1
    trend_high: close / ts_max(high, 20)
    trend_low: close / ts_min(low, 20)
    trend_own: ts_sum(_own, 60)
    year_own: delay(ts_mean(_own, 220) / ts_std(_own, 220), 20)
    year_high: close / ts_max(close, 240)
    year_cost: log(close * ts_sum(volume, 120) / ts_sum(close * volume, 120))
    year_quiet: ts_mean(where(abs(ret) < ts_std(ret, 60), _own, 0), 120)
    year_narrow: ts_mean(where(_range < ts_mean(_range, 60), _own, 0), 120)
    risk_20: log(ts_std(ret, 20))
    risk_240: log(ts_std(_own, 240))
    risk_beta: beta
    risk_share: 1 - ts_rsquare(ret, _market, 20)
    risk_skew: ts_skew(_own, 60)
    # Value, as far as prices show it: a small gap between the total return and the price's is a dividend
    value_yield: ts_sum(where(_paid > 0.002 and _paid < 0.09, _paid, 0), 250)
    value_price: log(raw(close))
    value_years: log(delay(close, 240) / delay(close, 720))
    market_return: universe_mean(ret)
    market_dispersion: log(universe_mean(abs(ret - universe_mean(ret))))
  scaling: zscore
  horizon: 20
  label: residual
  beyond: [volatility, size, momentum_12_2]
  sample_every: 5
  models:
    - {model: gru, weight: 2, units: 32, members: 2, epochs: 6}
    - model: lightgbm
      trees: 200
      learning_rate: 0.04
      num_leaves: 31
      min_data_in_leaf: 300
      feature_fraction: 0.3
      lambda_l2: 100
      max_bin: 31
      num_threads: 0 # every core; the trees do not depend on it
  half_life: 2
  portfolio: {rule: optimal, tracking_error: 0.03, risk: {model: fundamental}}
start: 2016-12-31
rebalance: daily
walk_forward: {train: 1952, every: 244} # each year, on the last eight
capital: 100000000 # yuan
costs:
  trade_bps: 5
  minimum_commission: 5
  # Stamp duty, from each date on
  purchase_tax_bps: {2005-01-24: 10, 2007-05-30: 30, 2008-04-24: 10, 2008-09-19: 0}
  sales_tax_bps: {2005-01-24: 10, 2007-05-30: 30, 2008-04-24: 10, 2023-08-28: 5}
limits:
  long_only: true
  net: [1, 1]
  lot_size: 100
  daily_move: # half a point inside each board's limit, since limit prices are rounded to the tick
    "*":
      "*": where(first_available(special_treatment, 0) > 0, 0.045, 0.095)
      2026-07-06: 0.095
    SH68*: 0.195 # STAR
    SZ30*: {2020-08-24: 0.195} # ChiNext
  active: {position: 0.01, beta: 0.02, factors: {zscore(size): 0.1}}
