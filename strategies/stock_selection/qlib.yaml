# Qlib's LightGBM benchmark on the CSI 300, with the settings that Qlib publishes.
# For Qlib's own download, write instead:
#   data: {prices: cn_data, universe: cn_data/instruments/csi300.txt, benchmark: {path: cn_data, assets: [SH000300]}}
# and remove lot_size below, since that download's prices are restated for later splits.
name: qlib
data:
  returns: csi300/daily.parquet
  universe: csi300/members.csv
  benchmark: {path: csi300/index.csv, name: CSI300}    # a price index: it leaves out dividends
strategy:
  class: stock_selection
  inputs: alpha158
  scaling: raw
  horizon: 1
  label: zscore
  plain_labels: true         # close to close, even at a locked price, and none across a halt
  validation: 2015-01-01
  models:
    model: lightgbm
    trees: 1000
    patience: 50
    learning_rate: 0.2
    num_leaves: 210
    max_depth: 8
    colsample_bytree: 0.8879
    subsample: 0.8789        # without a bagging_freq it does nothing, in Qlib too
    lambda_l1: 205.6999
    lambda_l2: 580.9768
    num_threads: 0           # every core, but one on macOS beside torch; the trees do not depend on it
    bin_construct_sample_cnt: 50000    # Qlib leaves it at 200,000, which takes 0.3 GB more to place 255 bins
  portfolio: {rule: top_k, hold: 50, swap: 5}
start: 2017-01-03            # the first session of 2017
end: 2020-08-01
rebalance: daily
walk_forward: {train: 2190}  # one fit, on the sessions since the start of 2008
capital: 100000000
costs: {buy_bps: 5, sell_bps: 15, minimum_commission: 5}
limits: {long_only: true, daily_move: 0.095, lot_size: 100}
