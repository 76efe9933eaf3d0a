# Qlib's deep-learning benchmark on the CSI 300: its dates, label, portfolio and costs, and the six fields of its
# Alpha360. Every choice was made on the validation years, 2015 and 2016. qlib.yaml says how to use Qlib's own download.
name: qlib_gru
data:
  returns: csi300/daily.parquet
  universe: csi300/members.csv
  benchmark: {path: csi300/index.csv, name: CSI300}    # a price index: it leaves out dividends
strategy:
  class: stock_selection
  inputs:
    _own: ret - universe_mean(ret) * beta
    _night: open / delay(close, 1) - 1
    _range: high / low - 1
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
    volume_price: ts_corr(close, log(volume), 10)
    volume_amihud: log(illiquidity)
    trend_5: close / ts_mean(close, 5) - 1
    trend_20: close / ts_mean(close, 20) - 1
    trend_60: close / ts_mean(close, 60) - 1
    trend_high: close / ts_max(high, 20)
    trend_low: close / ts_min(low, 20)
    trend_year: delay(ts_mean(_own, 220) / ts_std(_own, 220), 20)
    risk_20: log(ts_std(ret, 20))
    risk_240: log(ts_std(_own, 240))
    risk_beta: beta
    market_return: universe_mean(ret)
    market_dispersion: log(universe_mean(abs(ret - universe_mean(ret))))
  scaling: zscore
  horizon: 1
  label: rank
  plain_labels: true         # close to close, even at a locked price, and none across a halt
  validation: 2015-01-01
  models: {model: gru, units: 64, layers: 2, members: 6, epochs: 6, patience: 1, learning_rate: 0.003}
  portfolio: {rule: top_k, hold: 50, swap: 5}
start: 2017-01-03            # the first session of 2017
end: 2020-08-01
rebalance: daily
walk_forward: {train: 2190}  # one fit, on the sessions since the start of 2008
capital: 100000000
costs: {buy_bps: 5, sell_bps: 15, minimum_commission: 5}
limits: {long_only: true, daily_move: 0.095, lot_size: 100}
