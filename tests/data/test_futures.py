"""From contracts to one asset for each root: returns, rolls, carry, gaps and files."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from futures_markets import draw_tables

import btfactor as bf
from btfactor.data.files.check import check_files
from btfactor.data.files.spec import Source

DATES = pd.bdate_range("2024-02-01", periods=10)
NONE = np.nan


def contracts_of(**prices):
    """Each keyword, such as m03, is a contract of 2024, with its prices on the first `DATES`."""
    tables = (
        pd.DataFrame(
            {"date": DATES[: len(closes)], "asset": "CL", "contract": f"2024-{name[1:]}", "close": closes}
        )
        for name, closes in prices.items()
    )
    return pd.concat(tables, ignore_index=True)


def rolled_on(row):
    return pd.DataFrame({"date": DATES[[0, row]], "asset": "CL", "contract": ["2024-03", "2024-06"]})


def field(market, name):
    return market.frame(name)["CL"].reindex(DATES[market.dates[-1] >= DATES]).tolist()


def test_the_return_is_that_of_the_contract_held_overnight():
    market = bf.Market.from_futures(
        contracts_of(m03=[100, 110, 99, 50], m06=[200, 200, 200, 210]), rolled_on(2)
    )
    assert field(market, "return") == pytest.approx([NONE, 0.1, -0.1, 0.05], nan_ok=True)
    assert field(market, "contract") == [202403, 202403, 202406, 202406]
    assert field(market, "close") == [100, 110, 200, 210]
    assert market.instruments["kind"].tolist() == ["future"]
    assert market.self_financing.all()


@pytest.mark.parametrize(
    ("march", "june", "returns", "note"),
    [
        # The new contract is late, so the old one is kept.
        (
            [100, 100, 102, 102, 102],
            [200, 200, NONE, 200, 202],
            [0, 0.02, 0, 0.01],
            "the one before was kept",
        ),
        # The old one misses a day, and the roll waits for it.
        ([100, 100, NONE, 104, 104], [200, 200, 203, 200, 202], [0, NONE, 0.04, 0.01], ""),
        # It never comes back, and is taken to have moved as the new one did.
        ([100, 100], [200, 200, 201, 202, 205, 205], [0, NONE, NONE, 0.05, 0], "took the next one's move"),
        # The two are never quoted together.
        ([100, 100], [NONE, NONE, 201, 202, 205], [0, NONE, NONE, 0.04], "took the next one's move"),
    ],
)
def test_missing_quotes_around_a_roll_book_no_gap(march, june, returns, note):
    market = bf.Market.from_futures(contracts_of(m03=march, m06=june), rolled_on(2))
    assert field(market, "return") == pytest.approx([NONE, *returns], nan_ok=True)
    assert len(market.rolls) == 1
    assert note in " ".join(market.notes)


def test_without_rolls_the_nearest_is_left_on_the_tenth_of_the_month_before():
    market = bf.Market.from_futures(contracts_of(m03=[100] * 10, m04=[105] * 10, m06=[110] * 10))
    contracts = market.frame("contract")["CL"]
    assert (contracts[:"2024-02-09"] == 202403).all()
    assert (contracts["2024-02-12":] == 202404).all()
    assert np.nansum(np.abs(market.returns)) == 0
    assert market.due_rolls[["bar", "new"]].to_numpy().tolist() == [[6, 202404]]


@pytest.mark.parametrize("with_rolls", [True, False])
def test_nothing_depends_on_later_rows(with_rolls):
    tables = draw_tables(0, roots=3, bars=90)
    contracts = tables.contracts.sample(frac=0.75, random_state=0)
    rolls = tables.rolls if with_rolls else None
    whole = bf.Market.from_futures(contracts, rolls)
    for date in whole.dates[10::8]:
        cut = bf.Market.from_futures(contracts[contracts["date"] <= date], rolls)
        known = whole.until(date)
        for name in "return", "carry", "contract", "contract_price":
            pd.testing.assert_frame_equal(cut.frame(name), known.frame(name))
        pd.testing.assert_frame_equal(cut.rolls, known.rolls)


@pytest.mark.parametrize(
    "neighbours", [{"m03": [103]}, {"m05": [101]}, {"m09": [97]}, {"m12": [94]}, {"m05": [101], "m12": [50]}]
)
def test_carry_is_the_same_whichever_neighbour_is_quoted(neighbours):
    """The curve falls by 1 a month, so holding June at 100 earns 12% a year."""
    rolls = pd.DataFrame({"date": DATES[:1], "asset": "CL", "contract": 202406})
    market = bf.Market.from_futures(contracts_of(m06=[100, 100], **neighbours), rolls)
    assert field(market, "carry") == pytest.approx([0.12, NONE], nan_ok=True)


def test_a_roll_on_a_day_that_is_no_bar_counts_on_the_next():
    stocks = pd.DataFrame(10.0, DATES[[0, 1, 3, 4]], [f"S{number}" for number in range(12)])
    futures = {
        "contracts": contracts_of(m03=[100, 100, 103], m06=[200, 200, 200, 204, 204]),
        "rolls": rolled_on(2),
    }
    market = bf.Market.from_returns(stocks * 0.001, futures=futures, universe=["S0", "S1"])
    assert market.frame("return")["CL"].tolist() == pytest.approx([NONE, 0, 0.07, 0], nan_ok=True)
    assert market.frame("universe")["CL"].all()
    result = bf.replay(pd.DataFrame({"CL": [1.0]}, DATES[:1]), market, delay=0, capital=100)
    assert result.trades["price"].tolist() == pytest.approx([100, 103, 200])
    assert result.equity.iloc[-1] == pytest.approx(107)


GOOD = contracts_of(m03=[100, 101, 102], m06=[100, 101, 102])


@pytest.mark.parametrize(
    ("contracts", "rolls", "message"),
    [
        (
            contracts_of(m03=[20, -37, 10], m06=[25] * 3),
            rolled_on(2),
            "CL 2024-03 is held at a price of -37 on 2024-02-02",
        ),
        (
            contracts_of(m03=[20, 20, 0], m06=[25] * 3),
            rolled_on(2),
            "CL 2024-03 is held at a price of 0 on 2024-02-05",
        ),
        (GOOD.assign(contract="CLH4"), None, "the contract 'CLH4' is no month"),
        (
            pd.concat([GOOD, GOOD[:1].assign(close=5)]),
            None,
            r"CL 2024-03 has two prices on 2024-02-01 \(100 and 5\)",
        ),
        (GOOD.drop(columns="contract"), None, "give a table with the columns date, asset, contract, close"),
        (GOOD.assign(close="high"), None, "row 1 has a close of high"),
        (GOOD, rolled_on(0), "CL 2024-03 and CL 2024-06 are both held from 2024-02-01"),
        (GOOD, rolled_on(1).assign(asset="WTI"), "has rolls of WTI, and the contracts are of CL"),
        (GOOD, rolled_on(1).assign(contract="2025-01"), "no contract that it names for CL has a price"),
    ],
)
def test_bad_tables_are_refused(contracts, rolls, message):
    with pytest.raises(bf.InputError, match=message):
        bf.Market.from_futures(contracts, rolls)


def test_a_negative_price_of_a_contract_that_is_not_held_is_only_carry():
    market = bf.Market.from_futures(contracts_of(m03=[20, 20, -5], m06=[25] * 3), rolled_on(1))
    assert field(market, "carry")[-1] == pytest.approx((-5 - 25) / 0.25 / 25)


def test_files_give_the_same_market_as_tables(tmp_path):
    tables = draw_tables(1, stocks=2, bars=40)
    contracts = tables.contracts.assign(contract=tables.contracts["contract"].str.replace("-", ""), volume=7)
    contracts.rename(columns={"close": "Settle"}).to_csv(tmp_path / "contracts.csv", index=False)
    tables.rolls.to_csv(tmp_path / "rolls.csv", index=False)
    for name in "instruments", "fx", "stocks":
        getattr(tables, name).to_csv(tmp_path / f"{name}.csv")
    files = {"instruments": "instruments.csv", "fx": "fx.csv", "currency": "USD"}
    futures = {"contracts": "contracts.csv", "rolls": "rolls.csv"}
    expected = tables.market().frame("return")
    mixed = bf.read_market(tmp_path, prices="stocks.csv", futures=futures, **files)
    pd.testing.assert_frame_equal(mixed.frame("return"), expected, rtol=1e-9)
    alone = bf.read_market(tmp_path, futures=futures, **files)
    pd.testing.assert_frame_equal(alone.frame("return"), expected[alone.assets], rtol=1e-9)
    assert np.nanmax(alone.field("volume")) == 7
    assert "4 futures: F0" in check_files(Source(path="contracts.csv"), folder=tmp_path).summary[1]
    assert check_files(Source(path="rolls.csv"), folder=tmp_path).tables[0].role == "rolls"


def test_a_bad_print_in_a_future_is_found():
    prices = 100 + np.sin(np.arange(10))
    prices[5] *= 3
    result = bf.replay(
        pd.DataFrame({"CL": [0.1]}, DATES[:1]), bf.Market.from_futures(contracts_of(m06=prices))
    )
    assert "bad print" in " ".join(result.tables["flaws"]["note"])


@pytest.mark.skipif("BTFACTOR_DATA" not in os.environ, reason="needs the real data")
def test_the_real_futures_roll_as_their_table_says():
    folder = Path(os.environ["BTFACTOR_DATA"]) / "futures"
    futures = {"contracts": "contracts.parquet", "rolls": "rolls.csv"}
    market = bf.read_market(
        folder, futures=futures, instruments="instruments.csv", fx="fx.csv", currency="USD"
    )
    assert len(market.rolls) == len(pd.read_csv(folder / "rolls.csv")) - len(market.assets)
    carry = market.frame("carry").mean()
    # Gold costs interest to hold, VIX futures decay, and the peso pays more than the dollar.
    assert carry["VIX"] < carry["GOLD"] < 0 < carry["MXP"]


def test_a_column_of_the_contracts_hides_no_built_in_field():
    contracts = contracts_of(m06=[100, 110, 99]).reset_index().assign(adj_close=5.0)
    market = bf.Market.from_futures(contracts)
    assert field(market, "index") == pytest.approx([1, 1.1, 0.99])
    assert "adj_close" not in market.fields
