import json
from importlib.metadata import version
from pathlib import Path

import pandas as pd
import pytest
from projects import MOMENTUM, project, random_prices, write

import btfactor as bf
from btfactor.cli.new import shipped_schema
from btfactor.strategies.momentum import Momentum
from btfactor.strategies.reversal import Reversal
from btfactor.workflow.config.classes import built_in_folders
from btfactor.workflow.config.json_schema import json_schema
from btfactor.workflow.config.load import load_config

BASE = "data: {synthetic: {}}\nstrategy:\n  class: momentum\n"


def test_a_yaml_gives_what_the_python_call_gives(tmp_path):
    text = MOMENTUM + "delay: 2\ncapital: 5e4\nrebalance: weekly\nend: 2022-06-30\nlimits: {long_only: no}\n"
    expected = bf.backtest(
        Momentum(lookback=40, skip=2, fraction=0.25),
        bf.Market.from_prices(random_prices()),
        start="2020-06-30",
        end="2022-06-30",
        rebalance="weekly",
        delay=2,
        capital=50_000,
        costs=bf.Costs(trade_bps=10),
        limits=bf.Limits(long_only=False),
    )
    result = bf.run(project(tmp_path, text))
    pd.testing.assert_series_equal(result.equity, expected.equity, rtol=1e-12)
    assert result.name == "study"
    assert (result.weights < 0).any(axis=None)


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ("rebalanse: weekly", "line 4: unknown key 'rebalanse'. Did you mean 'rebalance'?"),
        ("costs:\n  trade_bp: 5", "line 5: unknown key 'trade_bp' under costs. Did you mean 'trade_bps'?"),
        ("  lookbak: 5", "line 4: unknown key 'lookbak' under strategy. Did you mean 'lookback'?"),
        ("  delay: 5", "line 4: unknown key 'delay' under strategy. It belongs at the top level"),
        ("trade_bps: 5", "line 4: unknown key 'trade_bps'. It belongs under costs"),
        ("  lookback: long", "line 4: strategy.lookback is 'long'"),
        ("  lookback: true", "line 4: strategy.lookback is true or false"),
        ("delay: true", "line 4: delay is true or false"),
        ("delay: -1", "line 4: delay is -1"),
        ("delay: 1.5", "line 4: delay is 1.5"),
        ("capital: 1,000,000", "line 4: capital is '1,000,000'. Give a plain number"),
        ("rebalance: montly", "line 4: rebalance is 'montly'. Did you mean 'monthly'?"),
        ("costs: 5", "line 4: costs is 5. Give indented keys"),
        ("costs:\n  buy_bps: 1\n  trade_bps: -5", "line 6: costs.trade_bps is -5"),
        ("limits: {gross: .inf}", "line 4: limits.gross is inf"),
        ("start: 2020-02-30", "line 4: start"),
        ("start: 01/02/2020", "line 4: start"),
        ("sweep:\n  vary:\n    delay: {low: 1, hihg: 2}", "line 6: unknown key 'hihg'"),
    ],
)
def test_a_fault_gets_its_line(tmp_path, extra, message):
    with pytest.raises(bf.InputError) as caught:
        load_config(write(tmp_path / "a.yaml", BASE + extra)).strategy  # noqa: B018
    assert f"a.yaml, {message}" in str(caught.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "expected keys"),
        ("strategy: momentum", "has no 'data'"),
        ("data: {synthetic: {}}", "no 'strategy'"),
        ("data: {synthetic: {}}\nstrategy: {lookback: 5}", "line 2: strategy has no 'class'"),
        ("data: {synthetic: {}}\nstrategy: momentun", "line 2.*Did you mean 'momentum'"),
        ("data:\n  prices: a.csv\n  benchmark:\n    path: b.csv\n    colum: x", "line 5.*mean 'column'"),
        ("data:\n  prices: a.csv\n  signals:\n    s: {path: b, unti: x}", "line 4.*mean 'unit'"),
        ("data: {synthetic: {}}\nstrategy:\n- class: momentum", "line 3: strategy.0 has no 'capital_weight'"),
    ],
)
def test_faults_of_structure(tmp_path, text, message):
    with pytest.raises(bf.InputError, match=message):
        load_config(write(tmp_path / "a.yaml", text)).strategy  # noqa: B018


def test_a_bad_override_is_not_blamed_on_the_file(tmp_path):
    with pytest.raises(bf.InputError, match=r"^--set costs\.trade_bp: unknown key"):
        load_config(project(tmp_path), overrides=["costs.trade_bp=1"])


def test_data_paths_start_from_the_yaml_or_from_the_data_folder(tmp_path):
    path = project(tmp_path / "one")
    other = project(tmp_path / "two", prices=random_prices(seed=1))
    assert bf.run(path, data=other.parent).equity.equals(bf.run(other).equity)
    assert not bf.run(path).equity.equals(bf.run(other).equity)


def test_a_list_of_strategies_is_a_blend_that_reruns(tmp_path):
    text = """
    data: {prices: prices.csv}
    strategy:
      - {class: momentum, capital_weight: 0.7, lookback: 40, skip: 2}
      - {class: reversal, capital_weight: 0.3}
    start: 2020-06-30
    """
    result = bf.run(project(tmp_path, text), tmp_path / "run", report=False)
    market = bf.Market.from_prices(random_prices())
    slow, fast = (
        bf.backtest(rule, market, start="2020-06-30").requested
        for rule in (Momentum(lookback=40, skip=2), Reversal())
    )
    pd.testing.assert_frame_equal(result.requested, 0.7 * slow + 0.3 * fast)
    assert bf.run(tmp_path / "run/config.yaml").equity.equals(result.equity)


def test_every_shipped_yaml_is_valid_and_fits_the_json_schema():
    import jsonschema

    paths = [path for folder in built_in_folders().values() for path in folder.glob("*.yaml")]
    validator = jsonschema.Draft202012Validator(json.loads(shipped_schema()))
    assert len(paths) > 5
    for path in paths:
        config = load_config(path)
        assert isinstance(config.strategy, bf.Strategy)
        validator.validate(config.document.values)
    assert not validator.is_valid({"data": {"prices": "a.csv"}, "costs": {"trade_bp": 1}})
    assert not validator.is_valid({"data": {"prices": "a.csv"}, "costs": {"trade_bps": -5}})
    data = {"prices": {"path": "a.csv", "assets": [10001]}}
    validator.validate(
        {"data": data, "name": 2024, "start": 2022, "costs": None, "limits": {"no_short": [7203]}}
    )
    for lookback, fits in ((20, True), ("long", False)):
        entry = {"class": "momentum", "lookback": lookback}
        for strategy in (entry, [entry | {"capital_weight": 1}]):
            assert validator.is_valid({"data": {"prices": "a.csv"}, "strategy": strategy}) == fits


PINS = (Path(__file__).parents[2] / "constraints.txt").read_text().split()


@pytest.mark.skipif(f"pydantic=={version('pydantic')}" not in PINS, reason="pydantic's wording varies")
def test_the_shipped_json_schema_is_up_to_date():
    assert json.loads(shipped_schema()) == json_schema(), "Run `make schema`."


def test_a_parameter_without_a_type_is_told_to_get_one(tmp_path):
    write(tmp_path / "rule.py", "import btfactor as bf\nclass Rule(bf.Strategy):\n    lookback = 20\n")
    path = write(tmp_path / "a.yaml", "data: {synthetic: true}\nstrategy: {class: ./rule.py, lookback: 3}\n")
    with pytest.raises(bf.InputError, match="Declare one with its type, as in `lookback: "):
        bf.run(path)


@pytest.mark.parametrize(
    "text", ["limits.net=[false, 1]", "strategy=[{class: momentum, capital_weight: true}]"]
)
def test_a_flag_in_a_list_is_no_number(tmp_path, text):
    with pytest.raises(bf.InputError, match=r"\.0\S* is true or false"):
        load_config(project(tmp_path), overrides=[text])
