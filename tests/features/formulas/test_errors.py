import time

import numpy as np
import pytest

from btfactor.errors import InputError
from btfactor.features.formulas import FormulaError, PanelSource, evaluate, evaluation

ONES = np.ones((30, 4))
SOURCE = PanelSource(
    ONES.shape, {"return": ONES, "close": ONES, "volume": ONES}, {"sector": np.array([*"AABB"])}
)
UNIVERSE = np.ones(ONES.shape, bool)


def test_the_whole_message():
    with pytest.raises(FormulaError) as error:
        evaluate({"mine": "$close > 1 ? ts_mean(volme, 5) : 0"}, SOURCE, UNIVERSE)
    assert str(error.value) == (
        "Formula 'mine', character 22: There is no field or earlier formula 'volme'. Did you mean 'volume'?\n"
        "    $close > 1 ? ts_mean(volme, 5) : 0\n"
        "                         ^"
    )


# The @ stands before the character that the message must point at.
@pytest.mark.parametrize(
    ("marked", "words"),
    [
        ("1 + @ts_meen(close, 5)", "Did you mean 'ts_mean'"),
        ("@std(close, 5)", "Did you mean 'ts_std'"),
        ("@min(max(ret, -3), 3)", "Write minimum(x, 3) to compare with that number, or ts_min(x, 3)"),
        ("@MAX(close, 2.5)", "ambiguous"),
        ("@COUNT(ret > 0, 5)", "write ts_sum(condition, d)"),
        ("@SMA(close, 12, 1)", "is exponential"),
        ("@HIGHDAY(close, 5)", "ts_arg_max"),
        ("@argmax(close, 5)", "count back from today"),
        ("@ts_regression(ret, close, 5, 0, 2)", "Write ts_regression(y, [x], window)"),
        ("delay(close, @-1)", "would read the future"),
        ("delay(close, @-0.5)", "would read the future"),
        ("Ref($close, @-2) / $close", "would read the future"),
        ("delta(close, @1 - 3)", "would read the future"),
        ("ts_mean(close, @-5)", "would read the future"),
        ("Ref($close, @0)", "first bar"),
        ("ts_mean(close, @0)", "Give 1 to 10,000"),
        ("ts_mean(close, @1e9)", "Give 1 to 10,000"),
        ("ts_mean(close, @9 ^ 9 ^ 9)", "Give 1 to 10,000"),
        ("ts_mean(close, @volume)", "plain number"),
        ("ts_mean(close, 5, min_bars=@6)", "Give 0 to 5"),
        ("ts_backfill(close, 5, @min_bars=3)", "Leave out min_bars"),
        ("ts_count(close, 5, @min_bars=3)", "Leave out min_bars"),
        ("ts_count_nans(close, 5, @min_bars=3)", "Leave out min_bars"),
        ("ts_mean(close, 5, @center=1)", "does not take 'center'"),
        ("ts_quantile(close, 5, @80)", "Give 0 to 1"),
        ("@ts_corr(close, 5)", "Write ts_corr(x, y, window)"),
        ("@rank(close, 5)", "use ts_rank"),
        ("@vwap", "traded_value"),
        ("close / @high", "no field 'high'"),
        ("@cap", "no field 'market_cap'"),
        ("@sector + 1", "is a grouping"),
        ("sector == @'C'", "No asset's sector is 'C'"),
        ("IndNeutralize(close, @IndClass.subindustry)", "no column 'subindustry'"),
        ("rank@(close", "has no ')'"),
        ("close@)", "has no '('"),
        ("(ret > 0 @? 1)", "has no ':'"),
        ("close * @/ 2", "cannot be read"),
        ("close @= 2", "cannot be read"),
        ("close +@", "cannot be read"),
        ("close@[1]", "use delay"),
        ("@close, volume", "not a value"),
        ("abs(@*close)", "not a value"),
        ("close * @1e999", "too large"),
        ("@", "empty"),
        ("@later", "no field or earlier formula"),
        ("@print('hello')", "no function 'print'"),
        ("@close.shift(-1)", "no function 'close.shift'"),
        ("@months_ago(close, 1)", "needs dates"),
    ],
)
def test_an_error_points_at_its_place(marked, words):
    with pytest.raises(FormulaError) as error:
        evaluate({"mine": marked.replace("@", ""), "later": "1"}, SOURCE, UNIVERSE)
    assert words in str(error.value)
    assert str(error.value).splitlines()[-1] == " " * (4 + marked.index("@")) + "^"


@pytest.mark.parametrize(
    "name",
    ["log2", "log10", "log1p", "expm1", "MA", "ts_ema", "ts_sma", "ts_scale", "group_rank", "greater"],
)
def test_no_hint_leads_to_a_function_that_only_looks_alike(name):
    with pytest.raises(FormulaError, match="listed in docs/formulas"):
        evaluate(f"{name}(close, 5)", SOURCE, UNIVERSE)


@pytest.mark.parametrize(
    "formulas",
    [
        "(" * 4000 + "ret" + ")" * 4000,
        "-" * 9000 + "ret",
        "-" * 500 + "ret",
        "ret" + "^2" * 4000,
        "ret" + "?1:ret" * 1000,
        "ret" + "+1" * 1_000_000,
        "delay(" * 40 + "ret" + ", 10000)" * 40,
        {f"f{k}": "ret" for k in range(100_000)},
        {f"f{k}": "ret" + "+1" * 4000 for k in range(1000)},
        {f"f{k}": f"ts_kurt(ret + {k}, 8191)" for k in range(2000)},
    ],
    ids=range(10),
)
def test_absurd_formulas_are_refused_quickly(formulas):
    began = time.process_time()
    with pytest.raises(InputError) as error:
        evaluate(formulas, SOURCE, UNIVERSE)
    assert time.process_time() - began < 3
    assert len(str(error.value)) < 500


def test_the_deepest_formula_that_is_allowed_works():
    assert (evaluate({"f": "abs(-" * 49 + "ret" + ")" * 49}, SOURCE, UNIVERSE)["f"] == 1).all()


def test_too_many_values_are_refused(monkeypatch):
    monkeypatch.setattr(evaluation, "MOST_VALUES", 100)
    with pytest.raises(InputError, match=r"120 values.*fewer bars"):
        evaluate("ret", SOURCE, UNIVERSE)


def test_any_string_of_tokens_is_computed_or_refused_in_words():
    random = np.random.default_rng(0)
    tokens = (
        "ret $close 2 0 -1 ( ( ) ) , + - * ^ ? : < == ! not if else or = sector 'A' rank( min( Mean( raw("
    )
    tokens += " neutralise( ts_slope( min_bars= ** first_available( scale( EMA("
    computed = 0
    for _ in range(4000):
        text = " ".join(random.choice(tokens.split(), random.integers(1, 7)))
        try:
            evaluate(text + ")" * (text.count("(") - text.count(")")), SOURCE, UNIVERSE)
            computed += 1
        except FormulaError:
            pass
    assert computed > 50
