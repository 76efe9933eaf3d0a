"""Each planted flaw is found, and a sound market has none."""

import numpy as np
import pandas as pd
import pytest

from btfactor import read_market
from btfactor.data.files.check import check_spec
from btfactor.data.files.spec import DataSpec
from btfactor.data.fundamentals.published import Fundamentals
from btfactor.data.health.findings import Health
from btfactor.data.market import Market

DAYS = pd.bdate_range("2020-01-01", "2023-12-29", name="date")
NAMES = [f"S{number:02d}" for number in range(60)]


@pytest.fixture
def returns():
    return pd.DataFrame(np.random.default_rng(0).normal(0, 0.01, (len(DAYS), 60)), DAYS, NAMES)


def found(returns, **options):
    findings = Health(Market.from_returns(returns, **options)).findings()
    topics = {}
    for finding in findings:
        topics[finding.topic] = " ".join([topics.get(finding.topic, ""), finding.text, *finding.cases])
    return topics


def test_a_sound_market_has_no_findings(returns):
    returns.iloc[500:, 0] = np.nan
    gone = pd.DataFrame({"asset": ["S00"], "date": [DAYS[500]], "return": [-0.3]})
    assert found(returns, delistings=gone) == {}
    assert "S00 on 2021-11-30" in found(returns)["delistings"]


def test_a_market_of_survivors(returns):
    assert "All 60 assets are still quoted after 4 years" in found(returns)["survivorship"]


def test_planted_faults_in_quotes(returns):
    returns.loc["2021-03-01", "S01"] = -0.495
    returns.loc["2021-04-01":"2021-04-02", "S02"] = [9.0, -0.9]
    returns.loc["2021-05-03", "S03"] = 0.61
    returns.loc["2021-06-01":"2021-06-14", "S04"] = 0.0
    returns.loc["2021-07-01":"2021-07-02", "S05"] = np.nan
    returns["S07"] = returns["S06"]
    volume = returns * 0 + 100
    volume.loc["2022-01-03":"2022-01-05", "S08"] = 0
    topics = found(returns.drop(returns.loc["2022-06":"2022-06"].index), fields={"volume": volume})
    assert topics["splits"].endswith("would be. S01 -50% on 2021-03-01")
    assert topics["bad prints"].endswith("would be. S02 +900% on 2021-04-01")
    assert topics["jumps"].endswith("would be. S03 +61% on 2021-05-03")
    assert "S04 (6 bars)" in topics["stale quotes"]
    assert "S08 (3 bars)" in topics["stale quotes"]
    assert "S05 (2 bars)" in topics["gaps"]
    assert "2022-05-31 to 2022-07-01" in topics["gaps"]
    assert "1 pair " in topics["twins"]
    assert "S06 and S07" in topics["twins"]


def test_returns_without_dividends(returns):
    close = 100 * (1 + returns).cumprod()
    assert "dividends" in found(returns, fields={"close": close})
    returns.iloc[::63] += 0.005
    assert "dividends" not in found(returns, fields={"close": close})


def test_members_without_prices_and_data_that_foretells_survival(returns):
    ends = [*DAYS[700:1000:10], *[pd.NaT] * 40]
    universe = pd.DataFrame({"asset": [*NAMES, *(f"X{n}" for n in range(10))], "start": DAYS[0], "end": ends})
    returns.iloc[:, 30:] = 0.2 / 261
    returns.iloc[:, :30] = 0.1 / 261
    topics = found(returns, universe=universe, fields={"size": returns.iloc[:, 30:] * 0 + 1})
    assert "absent for 10 members" in topics["members without prices"]
    assert (
        "size, known for 100% of those that stay and 0% of those that leave, with a return +10.0%"
        in topics["survivorship"]
    )
    assert f"No member leaves before {DAYS[700]:%Y-%m-%d}" in topics["survivorship"]
    coverage = Health(Market.from_returns(returns, universe=universe)).coverage()
    assert coverage.loc[2020, ["members", "quoted"]].tolist() == [70, pytest.approx(60 / 70)]


def test_suspect_accounts(returns):
    ends = pd.date_range("2020-03-31", periods=4, freq="QE")
    known = ends + pd.to_timedelta([40, 2, 40, 40], "D")
    rows = pd.DataFrame(
        {"asset": "S00", "period_end": ends, "available_at": known, "total_assets": [5e9, 5e9, 5e3, 5e9]}
    )
    topics = found(returns, fundamentals=Fundamentals(rows))
    assert topics["availability"].endswith("S00, 2020-06-30 on 2020-07-02")
    assert topics["accounts"].endswith("S00 has total_assets of 5e+03 on 2020-09-30")


def test_findings_reach_the_notes_of_a_market_read_from_files(returns, tmp_path):
    returns.loc["2021-03-01", "S01"] = -0.5
    returns.to_parquet(tmp_path / "returns.parquet")
    assert any(
        "S01 -50% on 2021-03-01" in note for note in read_market(tmp_path, returns="returns.parquet").notes
    )


@pytest.mark.parametrize(
    ("data", "flaws"),
    [
        (
            {
                "returns": "sp500/daily.parquet",
                "universe": "sp500/members.csv",
                "fundamentals": "sp500/fundamentals.parquet",
            },
            [
                "which no run can hold",
                "No member leaves before 2010",
                "no delisting return",
                "DHR +61% on 2016-07-05",
                "KORS and CPRI",
                "market_cap, known for",
                "fundamentals, known for",
                "1,828 of",
                "middle of a month",
            ],
        ),
        (
            {
                "returns": "idx/daily.parquet",
                "fundamentals": {"path": "idx/fundamentals.csv", "lag_months": 4},
            },
            [
                "leave out cash dividends",
                "Volume is zero",
                "no publication date",
                "(no ebitda, debt)",
                "middle of a month",
            ],
        ),
        ({"prices": "sp500/raw_with_actions.parquet"}, ["for 30 assets", "CHK by 5.7% on 2014-07-01"]),
    ],
)
def test_the_known_flaws_of_the_real_data(real_data, data, flaws):
    checkup = check_spec(DataSpec(**data), real_data)
    text = " ".join([*checkup.summary, *checkup.notes, *checkup.findings])
    assert [flaw for flaw in flaws if flaw not in text] == []
