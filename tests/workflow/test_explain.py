import pandas as pd
import pytest

import btfactor as bf
from btfactor.cli import main

STRATEGY = """
import btfactor as bf

class Cheap(bf.Strategy):
    def signals(self, history):
        return {"cheapness": 1 / history["index"]}

    def decide(self, view):
        view.record("forecast", view.latest("cheapness") / 100)
        return bf.long_only(2 * view.latest("cheapness"), 0.5)
"""
CONFIG = """
data: {prices: prices.csv}
strategy: ./cheap.py:Cheap
start: 2024-01-31
capital: 100000
costs: {trade_bps: 10, half_spread_bps: 20}
limits: {position: 0.4}
"""


@pytest.fixture
def run(tmp_path):
    """A is bought at 50 on 1 February and falls to 45 on the 15th."""
    prices = pd.DataFrame({"A": 100.0, "B": 100.0}, pd.bdate_range("2024-01-02", "2024-03-28", name="date"))
    prices.loc["2024-01-15":, "A"], prices.loc["2024-02-15":, "A"] = 50, 45
    prices.to_csv(tmp_path / "prices.csv")
    (tmp_path / "cheap.py").write_text(STRATEGY)
    (tmp_path / "config.yaml").write_text(CONFIG)
    bf.run(tmp_path / "config.yaml", tmp_path / "run", report=False)
    return tmp_path / "run"


def test_a_decision_is_traced_from_its_signal_to_its_profit(run):
    found = bf.explain(run, "2024-02-20")
    days = [f"{day:%m-%d}" for day in (found.decided, found.filled, found.until)]
    assert days == ["01-31", "02-01", "03-01"]
    signals = {"Cheap: cheapness": 2, "Cheap: score": 4, "Cheap: rank of 2": 1, "forecast": 0.02}
    assert found.signals.loc["A"].to_dict() == pytest.approx(signals)
    assert found.known.loc["A"].to_dict() == {"universe": True, "return": 0}
    account = {"held": 0, "requested": 1, "achieved": 0.4, "traded": 40_000, "cost": 120, "profit": -4_000}
    assert found.assets.loc["A"].to_dict() == pytest.approx(account)
    assert found.fills[["commission", "spread"]].to_numpy().tolist() == [[40, 80]]
    assert found.events["detail"].tolist() == ["position"]
    assert found.bridge[["paper", "limits"]].tolist() == pytest.approx([-0.1, 0.06])
    assert bf.explain(run, "2024-02-29").assets.at["A", "held"] == pytest.approx(36_000 / 95_880)


def test_scores_are_found_whatever_is_done_to_their_weights():
    class Clipped(bf.Strategy):
        def decide(self, view):
            bf.long_only({"energy": 1, "banks": 2})
            bf.long_only([1, 2])
            return list(bf.long_short(view.latest("return"), where=view.assets != "B").clip(-0.1, 0.1))

    days = pd.bdate_range("2024-01-01", periods=4)
    prices = pd.DataFrame({"A": [1, 1, 2, 2], "B": [1, 2, 2, 2], "C": [1, 4, 2, 2]}, days)
    market = bf.Market.from_prices(prices)
    result = bf.backtest(Clipped(), market, rebalance="daily")
    found = bf.explain(result, days[2], strategy=Clipped(), market=market)
    assert list(found.signals) == ["Clipped: score", "Clipped: rank of 2"]
    assert found.signals["Clipped: score"].dropna().to_dict() == {"A": 1, "C": -0.5}


@pytest.mark.parametrize(
    "change",
    [lambda file: file.unlink(), lambda file: file.write_text(file.read_text().replace("50.0", "500"))],
)
def test_scores_from_data_that_has_changed_are_not_shown(run, change):
    change(run.parent / "prices.csv")
    found = bf.explain(run, "2024-02-20")
    assert list(found.signals) == ["forecast"] and found.notes[0].startswith(
        "Fields and scores are not shown"
    )
    assert found.assets.at["A", "profit"] == pytest.approx(-4_000)


@pytest.mark.parametrize(
    ("options", "code", "text"),
    [
        (["--date", "2024-02-20"], 0, "4,000.00"),
        (["--date", "2024-02-20", "--asset", "A"], 0, "Cheap: cheapness"),
        (["--date", "2024-03-28", "--asset", "B", "--no-rerun"], 0, "Decided at the close of 2024-02-29"),
        (["--date", "2024-02-20", "--asset", "a"], 1, "Did you mean 'A'"),
        (["--date", "2023-02-20"], 1, "the run decides from 2024-01-31"),
        (["--date", "soon"], 1, "is not a date"),
    ],
)
def test_the_command(run, capsys, options, code, text):
    with pytest.raises(SystemExit) as end:
        main(["explain", str(run), *options])
    assert end.value.code == code and text in "".join(capsys.readouterr())
