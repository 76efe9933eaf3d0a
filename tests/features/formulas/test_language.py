"""Arithmetic, conditions and names, and the three spellings."""

import numpy as np
import pandas as pd
import pytest
from formula_panels import assert_close, awkward, candle_market, computed, on_market

from btfactor.api.feed import Fields
from btfactor.features.formulas import PanelSource, evaluate, lacking
from btfactor.features.formulas.translation import translate

X = awkward(1, bars=210)
Y = awkward(2, bars=210)
BOTH = X.notna() & Y.notna()

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

CELLS = {
    "-x + 2 * y / 3 - 1": lambda: -X + 2 * Y / 3 - 1,
    "1 - x - y": lambda: 1 - X - Y,
    "x / y": lambda: X / Y,
    "-x ^ 2 + 2 ** 3 ^ 2": lambda: -(X**2) + 512,
    "x ^ y": lambda: (X**Y).where(BOTH),
    "x ^ 0": lambda: X * 0 + 1,
    "SignedPower(x, .5)": lambda: np.sign(X) * X.abs() ** 0.5,
    "log(x) + sqrt(y)": lambda: np.log(X) + np.sqrt(Y),
    "exp(x) * floor(y)": lambda: np.exp(X) * np.floor(Y),
    "abs(x) * sign(y)": lambda: X.abs() * np.sign(Y),
    "min(x, y)": lambda: np.minimum(X, Y),
    "max(x, y)": lambda: np.maximum(X, Y),
    "max(x, 0) + min(y, 1)": lambda: X.clip(lower=0) + Y.clip(upper=1),
    "clip(x, -1, 2)": lambda: X.clip(-1, 2),
    "x / positive(y)": lambda: X / Y.where(Y > 0),
    "coalesce(x, y, 0)": lambda: X.fillna(Y).fillna(0),
    "isnan(x)": X.isna,
    "x < y": lambda: (X < Y).where(BOTH),
    "x <= y": lambda: (X <= Y).where(BOTH),
    "x > y": lambda: (X > Y).where(BOTH),
    "x >= y": lambda: (X >= Y).where(BOTH),
    "x == y": lambda: (X == Y).where(BOTH),
    "x != y": lambda: (X != Y).where(BOTH),
    "0 < x <= 2": lambda: ((X > 0) & (X <= 2)).where(X.notna()),
    "not x > 1": lambda: (X <= 1).where(X.notna()),
    "x > 0 and y > 0": lambda: ((X > 0) & (Y > 0)).where(BOTH | (X <= 0) | (Y <= 0)),
    "x > 0 or y > 0": lambda: ((X > 0) | (Y > 0)).where(BOTH | (X > 0) | (Y > 0)),
    "x if y > 1 else -x": lambda: X.where(Y > 1, -X).where(Y.notna()),
    "where(x > 0, x, nan)": lambda: X.where(X > 0),
    "$x > $y": lambda: X > Y,
    "Ne($x, $y)": lambda: X != Y,
    "If(($x > 0) & ~($y > 0), 1, 2)": lambda: np.where((X > 0) & ~(Y > 0), 1, 2),
    "EMA($x, 0.1)": lambda: X.ewm(alpha=0.1).mean(),
}


@pytest.mark.parametrize("text", CELLS)
def test_a_formula_agrees_with_pandas(text):
    assert_close(computed(text, x=X, y=Y), CELLS[text]())


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("(x < 0) ? y : (x < 1) ? 2. : 3", "where(x < 0, y, where(x < 1, 2, 3))"),
        ("x < 0 ? y < 0 ? 1 : 2 : 3", "where(x < 0, where(y < 0, 1, 2), 3)"),
        ("ts_sum(x < 0 || y < 0 ? 1 : 0, 3)", "ts_sum(x < 0 or y < 0, 3)"),
        ("x > 0 && !(y > 0)", "x > 0 and y <= 0"),
        ("x > 0 & y > 0 | x < -1", "(x > 0 and y > 0) or x < -1"),
        ("Ts_Rank(X, 9.91009)", "ts_rank(x, 9)"),
        ("delta(x, 2.72412)", "x - delay(x, 2)"),
        ("min(5, x) \u2212 max(x, y, 3)", "minimum(x, 5) - maximum(maximum(x, y), 3)"),
        ("if_else(or(and(x > 0, y > 0), is_nan(y)), x, 0)", "where(x > 0 and y > 0 or isnan(y), x, 0)"),
        ("x > 0 and (y > 0) or not and(x, y)", "x > 0 and y > 0 or x == 0 or y == 0"),
        ("add(x, y, 1) / multiply(x, 2, inverse(y))", "(x + y + 1) / (2 * x / y)"),
        ("divide(subtract(x, y), reverse(y))", "(y - x) / y"),
        ("ts_std_dev(x, 5) * ts_covariance(y, x, 6)", "ts_std(x, 5) * ts_cov(x, y, 6)"),
        ("ts_skewness(x, 9) + ts_kurtosis(x, 9)", "ts_skew(x, 9) + ts_kurt(x, 9)"),
        ("ts_decay_linear(x, 4) + ts_regression(y, x, 8)", "decay_linear(x, 4) + ts_residual(y, x, 8)"),
        ("normalize(x) + regression_neut(y, x)", "x - universe_mean(x) + neutralise(y, x)"),
        ("correlation(x,\n y, 6) * covariance(x, y, 6)", "ts_corr(x, y, 6) * ts_cov(x, y, 6)"),
        ("sum(x, 4) / 4 * product(x, 3) * stddev(y, 5)", "ts_mean(x, 4) * ts_product(x, 3) * ts_std(y, 5)"),
        ("Rank($x, 5)", "ts_rank(x, 5, min_bars=1)"),
        ("Rank(x)", "rank(x)"),
        ("Min($x, 1) + Less($y, 5)", "x + minimum(y, 5)"),
        ("Div(Sub($x, Ref($x, 1)), Power(Add($y, 1), 2))", "delta(x, 1) / (y + 1) ** 2"),
        ("WMA($x, 4) + Med($y, 3)", "decay_linear(x, 4, min_bars=1) + ts_median(y, 3, min_bars=1)"),
        ("ts_mean(x, 2 * 3 + 1)", "ts_mean(x, 7)"),
    ],
)
def test_spellings(theirs, ours):
    found = computed(theirs, x=X, y=Y)
    assert np.isfinite(found).mean() > 0.5
    assert_close(found, computed(ours, x=X, y=Y))


def test_alphas_in_worldquants_style():
    market = candle_market()
    alphas = {
        "a": "(rank(Ts_ArgMin(SignedPower(((returns > 0) ? stddev(high, 9) : low), 3.), 6)) - .5)",
        "b": "(((adv15 < volume) || (open == close)) ? (-1 * Sign(delta(vwap, 4.5))) : (-1*2))",
        "c": "(Ts_Rank(correlation(IndNeutralize(low, IndClass.sector), adv60, 7.31), 4.9)^rank(cap))",
        "ranks": "(0 - (rank((sum(returns, 12) / sum(sum(returns, 3), 4))) * rank((cap * returns))))",
        "busy": "volume > adv20",
    }
    found = on_market(alphas, market)
    assert all(np.isfinite(values[100:][market.universe[100:]]).mean() > 0.5 for values in found.values())

    def total(frame, bars):
        return frame.rolling(bars, min_periods=(bars + 1) // 2).mean() * bars

    def rank(frame):
        return frame.where(market.universe).rank(axis=1, pct=True)

    returns, cap = (pd.DataFrame(market.bridged(name)) for name in ("return", "market_cap"))
    ratio = total(returns, 12) / total(total(returns, 3), 4)
    assert_close(found["ranks"][20:], -(rank(ratio) * rank(returns * cap))[20:])
    assert 0.3 < np.nanmean(found["busy"]) < 0.6


@pytest.mark.parametrize(
    ("text", "newest_first", "expected"),
    [
        ("ts_arg_max(x, 6)", [6, 2, 8, 5, 9, 4], 4),
        ("ts_arg_min(x, 6)", [6, 2, 8, 5, 9, 4], 1),
        ("ts_arg_max(x, 6)", [9, 2, 9, 5, 9, 4], 0),
        ("ts_arg_max(x, 5)", [np.nan, 2, 7, np.nan, 7, 9], 2),
        ("ts_av_diff(x, 6)", [7, 2, 8, 4, 9, np.nan], 1),
        ("ts_count_nans(x, 4)", [100, np.nan, np.nan, 200, np.nan], 2),
        ("ts_decay_linear(x, 5)", [30, 5, 4, 5, 6], 13.2),
    ],
)
def test_brains_operators_on_worked_examples(text, newest_first, expected):
    assert computed(text, x=np.array(newest_first, float)[::-1, None])[-1, 0] == pytest.approx(expected)


def test_series_groups_odd_names_and_earlier_formulas():
    rate = np.linspace(0, 1, len(X))
    sector = np.resize(np.array(["Energy", "Health", None], object), X.shape[1])
    fields = {"yield": X.to_numpy(), "größe": Y.to_numpy()}
    source = PanelSource(X.shape, fields, {"sector": sector}, {"Mkt-RF": rate})
    formulas = {
        "_excess": "yield - `Mkt-RF`",
        "smooth": "ts_mean(_excess, 3)",
        "energy": "sector == 'Energy' ? smooth : größe",
    }
    found = evaluate(formulas, source, np.ones(X.shape, bool))
    smooth = X.sub(rate, axis=0).rolling(3, min_periods=2).mean()
    assert list(found) == ["smooth", "energy"]
    assert_close(found["energy"], np.where(pd.isna(sector), np.nan, np.where(sector == "Energy", smooth, Y)))


def test_a_constant_and_a_long_sum():
    assert (computed("2 + 1", x=X) == 3).all()
    assert_close(computed(" + ".join(["x"] * 500), x=X), 500 * X)


def test_equal_terms_are_computed_once():
    source = PanelSource(X.shape, {"x": X.to_numpy()})
    alone, _ = translate({"a": "ts_std(x, 60)"}, source)
    together, _ = translate({"a": "ts_std(x, 60)", "b": "stddev(X, 60.5)", "c": "ts_mean(x, 30)"}, source)
    steps = [sum(bool(term.operands) for term in graph.terms) for graph in (alone, together)]
    assert steps[1] == steps[0] + 1


def test_what_formulas_read_and_what_the_data_lacks():
    source = PanelSource.of(Fields(candle_market()))
    formulas = {"a": "first_available(book / cap, close)", "b": "neutralise(cap, sector)"}
    graph, values = translate(formulas, source)
    assert set(source.fields_behind(graph, values.values())) == {"close", "return", "market_cap", "sector"}
    errors = lacking({**formulas, "_c": "book / cap", "d": "rank(_c)", "e": "first_available(_c, 1)"}, source)
    assert {name: error.field for name, error in errors.items()} == {"d": "book"}
    assert_close(computed("first_available(x, absent, y)", x=X, y=Y), X.fillna(Y))
