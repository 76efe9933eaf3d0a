"""The functions of the language, in our spelling, WorldQuant's and Qlib's.

An operator's parameters say how each argument is read:

    window   bars, rounded down. It needs half of them, or as many as `min_bars=` says
    bars     a window that needs no values
    lag      bars, rounded down, from 0
    share    a number from 0 to 1
    labels   a grouping of the data, or a value
    others   any number of further values
    x, y...  values. In brackets, the argument may be left out
"""

from collections.abc import Callable
from difflib import get_close_matches
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from btfactor.features.formulas import across, cells, windows
from btfactor.features.formulas.graph import Term, Value
from btfactor.features.formulas.kernels.codes import Code
from btfactor.features.formulas.source import AGE
from btfactor.features.formulas.windows import Pair, Window

_FLAT_IN_QLIB = 2e-5


class Operator(NamedTuple):
    build: Callable[..., Value]
    parameters: str
    is_qlib: bool = False
    """Its window needs only one value, and one of 0 bars is all of history."""


def step(function: Callable[..., np.ndarray], *operands: Value, numbers: tuple[float, ...] = ()) -> Value:
    return operands[0].graph.add(Term(function, operands, numbers))


def _winsorise(x: Value, fraction: float | None) -> Value:
    return step(across.winsorise, x, numbers=(0.01 if fraction is None else fraction,))


def _scale(x: Value, size: Value | None) -> Value:
    return step(across.scale, x) * (1.0 if size is None else size)


def _of_many(join: Callable[[Value, Value], Value]) -> Operator:
    return Operator(lambda *values: reduce(join, values), "x, y, others")


def _of_pair(statistic: Callable[[Pair], Value], parameters: str) -> Operator:
    return Operator(lambda y, x, window: statistic(Pair(y, x, window)), parameters)


OURS = {
    "abs": Operator(cells.absolute, "x"),
    "sign": Operator(cells.sign, "x"),
    "log": Operator(cells.log, "x"),
    "exp": Operator(cells.exp, "x"),
    "sqrt": Operator(cells.sqrt, "x"),
    "floor": Operator(cells.floor, "x"),
    "power": Operator(cells.power, "x, y"),
    "signed_power": Operator(cells.signed_power, "x, y"),
    "minimum": _of_many(cells.minimum),
    "maximum": _of_many(cells.maximum),
    "clip": Operator(cells.clip, "x, low, high"),
    "positive": Operator(cells.positive, "x"),
    "where": Operator(cells.where, "condition, x, y"),
    "isnan": Operator(cells.is_missing, "x"),
    "coalesce": Operator(cells.coalesce, "x, y, others"),
    "delay": Operator(Value.ago, "x, lag"),
    "delta": Operator(windows.delta, "x, lag"),
    "ts_backfill": Operator(windows.backfill, "x, bars"),
    "ts_count": Operator(windows.count, "x, bars"),
    "ts_sum": Operator(windows.total, "x, window"),
    "sum": Operator(windows.whole_total, "x, window"),
    "ts_product": Operator(windows.product, "x, window"),
    "ts_mean": Operator(windows.mean, "x, window"),
    "ts_std": Operator(windows.deviation, "x, window"),
    "ts_var": Operator(windows.variance, "x, window"),
    "ts_mad": Operator(windows.mean_deviation, "x, window"),
    "ts_zscore": Operator(windows.zscore, "x, window"),
    "ts_skew": Operator(windows.skew, "x, window"),
    "ts_kurt": Operator(windows.kurtosis, "x, window"),
    "ts_min": Operator(windows.lowest, "x, window"),
    "ts_max": Operator(windows.highest, "x, window"),
    "ts_argmin": Operator(windows.place_of_lowest, "x, window"),
    "ts_argmax": Operator(windows.place_of_highest, "x, window"),
    "ts_rank": Operator(windows.rank, "x, window"),
    "ts_quantile": Operator(windows.quantile, "x, window, share"),
    "ts_median": Operator(windows.median, "x, window"),
    "ts_corr": _of_pair(Pair.correlation, "x, y, window"),
    "ts_cov": _of_pair(Pair.covariance, "x, y, window"),
    "ts_slope": _of_pair(Pair.slope, "y, [x], window"),
    "ts_rsquare": _of_pair(Pair.rsquare, "y, [x], window"),
    "ts_residual": _of_pair(Pair.residual, "y, [x], window"),
    "decay_linear": Operator(windows.linear_decay, "x, window"),
    "decay_exp": Operator(windows.exponential_decay, "x, window"),
    "rank": Operator(partial(step, across.rank), "x"),
    "zscore": Operator(partial(step, across.zscore), "x"),
    "winsorise": Operator(_winsorise, "x, [tail]"),
    "scale": Operator(_scale, "x, [size]"),
    "group_neutralise": Operator(partial(step, across.neutralise_groups), "x, labels"),
    "universe_mean": Operator(partial(step, across.mean), "x"),
    # WorldQuant BRAIN's.
    "add": _of_many(Value.__add__),
    "subtract": Operator(Value.__sub__, "x, y"),
    "multiply": _of_many(Value.__mul__),
    "divide": Operator(Value.__truediv__, "x, y"),
    "reverse": Operator(Value.__neg__, "x"),
    "inverse": Operator(lambda x: x.graph.constant(1) / x, "x"),
    "and": Operator(cells.both, "x, y"),
    "or": Operator(cells.either, "x, y"),
    "normalize": Operator(partial(step, across.neutralise), "x"),
    "ts_arg_min": Operator(windows.bars_since_lowest, "x, window"),
    "ts_arg_max": Operator(windows.bars_since_highest, "x, window"),
    "ts_av_diff": Operator(lambda x, window: x - windows.mean(x, window), "x, window"),
    "ts_count_nans": Operator(lambda x, window: -windows.count(x, window) + window.bars, "x, bars"),
}

IN_UNITS_OF_X = {
    cells.positive, windows.delta, windows.backfill, windows.total, windows.whole_total, windows.mean,
    windows.median, windows.lowest, windows.highest, windows.linear_decay, windows.exponential_decay,
}  # fmt: skip

ALIASES = {
    # WorldQuant's.
    "product": "ts_product",
    "stddev": "ts_std",
    "correlation": "ts_corr",
    "covariance": "ts_cov",
    "signedpower": "signed_power",
    "indneutralize": "group_neutralise",
    # WorldQuant BRAIN's.
    "if_else": "where",
    "is_nan": "isnan",
    "ts_delay": "delay",
    "ts_delta": "delta",
    "ts_std_dev": "ts_std",
    "ts_skewness": "ts_skew",
    "ts_kurtosis": "ts_kurt",
    "ts_covariance": "ts_cov",
    "ts_decay_linear": "decay_linear",
    "ts_regression": "ts_residual",
    "regression_neut": "neutralise",
    "group_neutralize": "group_neutralise",
    # American spellings.
    "winsorize": "winsorise",
    "neutralize": "neutralise",
}

# Names from other languages, whose lookalikes here mean something else.
_ADVICE = {
    "count": "To count where a condition holds, write ts_sum(condition, d). ts_count counts values present.",
    "sma": "For a plain mean, write ts_mean(x, d). SMA(x, n, m) is exponential: EMA(x, 2 * n / m - 1).",
    "highday": "For the bars since the highest value, write ts_arg_max(x, d).",
    "lowday": "For the bars since the lowest value, write ts_arg_min(x, d).",
    "quantile": "To compare assets, write rank(x). ts_quantile(x, d, q) is a quantile over time.",
}
_ALIKE = 0.85


def hint_for(name: str, known: list[str]) -> str:
    """What to write for an unknown function. Only a slip of the pen is corrected: log2 is no log."""
    if name in _ADVICE:
        return _ADVICE[name]
    if "arg" in name:
        return "ts_arg_max and ts_arg_min count back from today, ts_argmax and ts_argmin from the oldest bar."
    if f"ts_{name}" in OURS:
        return f"Did you mean 'ts_{name}', which works over time?"
    close = get_close_matches(name, known, n=1, cutoff=_ALIKE)
    if close and not any(map(str.isdigit, name)):
        return f"Did you mean '{close[0]}'?"
    return "The functions are listed in docs/formulas.md."


def comparison_in_qlib(compare: Callable[[Value, Value], Value]) -> Callable[[Value, Value], Value]:
    """As in numpy, only `!=` holds for a missing value. Before its first quote an asset has no bars."""

    def build(x: Value, y: Value) -> Value:
        return compare(x, y).apply(Code.COALESCE, x.graph.input(AGE).affine(0, compare is cells.unequal))

    return build


def _since_first_quote(place: Callable[[Value, Window], Value]) -> Callable[[Value, Window], Value]:
    def build(x: Value, window: Window) -> Value:
        return place(x, window) + (x.graph.input(AGE) - window.bars).apply(Code.MINIMUM, 0)

    return build


def _unless_flat(result: Value, pair: Pair, *variables: Value) -> Value:
    for each in variables:
        result = result.require(pair.products(each, each) / (pair.count - 1), _FLAT_IN_QLIB**2)
    return result


def _qlib_correlation(x: Value, y: Value, window: Window) -> Value:
    pair = Pair(x, y, window)
    return _unless_flat(pair.correlation(), pair, x, y)


def _qlib_rsquare(y: Value, window: Window) -> Value:
    pair = Pair(y, None, window)
    return _unless_flat(pair.rsquare(), pair, y)


def _qlib_ema(x: Value, span: float) -> Value:
    return windows.exponential_mean(x, 1 - (span if span < 1 else 2 / (span + 1)))


COMPARISONS = {
    "Lt": cells.less,
    "LtE": cells.at_most,
    "Gt": cells.greater,
    "GtE": cells.at_least,
    "Eq": cells.equal,
    "NotEq": cells.unequal,
}
"""By the name of their class in `ast`."""

_RENAMED_IN_QLIB = {
    "Ref": "delay",
    "Delta": "delta",
    "Count": "ts_count",
    "Sum": "ts_sum",
    "Mean": "ts_mean",
    "Std": "ts_std",
    "Var": "ts_var",
    "Mad": "ts_mad",
    "Skew": "ts_skew",
    "Kurt": "ts_kurt",
    "Min": "ts_min",
    "Max": "ts_max",
    "Rank": "ts_rank",
    "Quantile": "ts_quantile",
    "Med": "ts_median",
    "Cov": "ts_cov",
    "WMA": "decay_linear",
    "Greater": "maximum",
    "Less": "minimum",
    "If": "where",
    "Sub": "subtract",
    "Mul": "multiply",
    "Div": "divide",
}
_QLIB = {name: OURS[ours] for name, ours in _RENAMED_IN_QLIB.items()} | {
    "IdxMin": Operator(_since_first_quote(windows.place_of_lowest), "x, window"),
    "IdxMax": Operator(_since_first_quote(windows.place_of_highest), "x, window"),
    "Corr": Operator(_qlib_correlation, "x, y, window"),
    "Slope": Operator(lambda y, window: Pair(y, None, window).slope(), "y, window"),
    "Rsquare": Operator(_qlib_rsquare, "y, window"),
    "Resi": Operator(lambda y, window: Pair(y, None, window).residual(), "y, window"),
    "EMA": Operator(_qlib_ema, "x, span"),
    "Not": Operator(cells.negation, "x"),
    "Lt": Operator(comparison_in_qlib(cells.less), "x, y"),
    "Le": Operator(comparison_in_qlib(cells.at_most), "x, y"),
    "Gt": Operator(comparison_in_qlib(cells.greater), "x, y"),
    "Ge": Operator(comparison_in_qlib(cells.at_least), "x, y"),
    "Eq": Operator(comparison_in_qlib(cells.equal), "x, y"),
    "Ne": Operator(comparison_in_qlib(cells.unequal), "x, y"),
}
QLIB = {name: operator._replace(is_qlib=True) for name, operator in _QLIB.items()}
