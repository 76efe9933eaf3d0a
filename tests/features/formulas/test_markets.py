"""Formulas on a Market: adjusted prices, the calendar, storage, and that nothing later changes a bit."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from formula_panels import assert_close, candle_market, on_market

import btfactor as bf
from btfactor.api.feed import Fields, Sampled
from btfactor.api.labels import forward_returns
from btfactor.features.formulas import BUILT_IN, PanelSource, evaluate, evaluation

MARKET = candle_market(assets=70, years=3)
MIXED = BUILT_IN["alpha158"] | {
    "a": "zscore(ts_skew(ret, 21)) + scale(decay_exp(ret, 10))",
    "b": "ts_corr(rank(volume), winsorise(ts_kurt(ret, 40)), 10)",
    "c": "neutralise(ts_mad(ret, 9), sector, log(cap), a)",
    "d": "ts_slope(ret, universe_mean(ret), 252) * IndNeutralize(vwap, IndClass.sector)",
    "e": "months_ago(close, 1) / months_ago(close, 6)",
    "f": "Mean($close, 0) + Std($close, 0) + IdxMax($high, 0) + Med($low, 0) + Skew($low, 0)",
    "g": "rank(decay_linear(b, 5)) + rank(c) + rank(d) + rank(e) + rank(KMID)",
}


@pytest.fixture(scope="module")
def whole():
    return on_market(MIXED, MARKET)


@pytest.mark.parametrize("bar", [30, 255, 256, 400])
def test_cutting_later_bars_and_entrants_changes_no_bit(whole, bar):
    cut = MARKET.until(MARKET.dates[bar])
    assert len(cut.assets) < len(MARKET.assets)
    np.testing.assert_array_equal(on_market(MIXED, cut).packed, whole.packed[:, : whole.starts[bar + 1]])
    assert np.isfinite(whole.packed).mean(axis=1).min() > 0.4


@pytest.mark.parametrize("bars", [[0], [700], list(range(3, 750, 5)), [5, 6, 600], []])
def test_only_the_wanted_bars_and_members_are_stored(whole, bars):
    found = on_market(MIXED, MARKET, np.array(bars, int))
    assert found.packed.nbytes == 4 * len(MIXED) * MARKET.universe[bars].sum()
    for name in MIXED:
        np.testing.assert_array_equal(found[name], whole[name][bars], name)


def test_a_formula_does_not_depend_on_its_company_or_on_the_blocks(whole, monkeypatch):
    monkeypatch.setattr(evaluation, "_BLOCK_BARS", 17)
    for name in ("STD30", "QTLU20", "CORD5", "a", "d", "e"):
        np.testing.assert_array_equal(on_market({name: MIXED[name]}, MARKET)[name], whole[name], name)


def test_values_can_be_kept_outside_the_universe_without_being_compared():
    market = MARKET.replace(member=MARKET.member & (np.arange(len(MARKET.dates)) % 2 == 0)[:, None])
    found = on_market({"r": "ret", "ranked": "rank(ret)"}, market, keep=market.quoted)
    ranks = pd.DataFrame(market.bridged("return")).where(market.universe).rank(axis=1, pct=True)
    assert_close(found["r"], market.returns)
    assert_close(found["ranked"], ranks.where(market.quoted))


def split_market(*fields):
    """A splits two for one on the third day, is halted on the fourth, and pays 1 of 10 on the sixth."""
    close = np.array([20, 22, 11, 11, 10, 9, 9.0])
    volume = np.array([100, 100, 200, 0, 200, 200, 200.0])
    table = pd.DataFrame({"date": pd.bdate_range("2024-01-01", periods=7), "asset": "A"})
    table["return"] = np.round([0, 0.1, 0, 0, 10 / 11 - 1, 0, 0], 7)
    columns = {"close": close, "high": close * 1.1, "volume": volume, "traded_value": volume * close * 0.99}
    table = table.assign(**{name: columns[name] for name in fields})
    others = [table.assign(asset=name, **dict.fromkeys(fields, 5.0)) for name in "BC"]
    return bf.Market.from_returns(pd.concat([table, *others]))


def first_asset(text, market):
    return on_market(text, market, keep=market.quoted)[text][:, 0]


def test_prices_and_volumes_are_adjusted_forward():
    market = split_market("close", "high", "volume", "traded_value")
    close = np.array([20, 22, 22, np.nan, 20, 20, 20])
    assert_close(first_asset("$close", market), close)
    assert_close(first_asset("$high", market), close * 1.1)
    assert_close(first_asset("vwap", market), close * 0.99)
    assert_close(first_asset("volume", market), [100, 100, 100, 0, 100, 90, 90])
    assert_close(first_asset("raw(close)", market), [20, 22, 11, 11, 10, 9, 9])
    assert_close(first_asset("$close / $factor", market), [20, 22, 11, np.nan, 10, 9, 9])


def test_rounded_returns_do_not_break_a_tie_in_prices():
    close = np.resize([10.01, 10.07, 9.93], 400)
    table = pd.DataFrame({"date": pd.bdate_range("2020-01-01", periods=400), "asset": "A", "close": close})
    table["return"] = table["close"].pct_change().fillna(0).astype(np.float32)
    assert (first_asset("close == delay(close, 3)", bf.Market.from_returns(table))[3:] == 1).all()


def test_prices_rebuilt_from_returns_keep_their_ties():
    ticks = np.random.default_rng(0).integers(-2, 3, (3000, 8)).cumsum(axis=0)
    prices = pd.DataFrame((700 + ticks) / 100, pd.bdate_range("2010-01-01", periods=3000)).add_prefix("S")
    for market in bf.Market.from_prices(prices), bf.Market.from_returns(prices.pct_change().fillna(0)):
        assert market.frame("index").nunique().tolist() == prices.nunique().tolist()
        assert_close(market.frame("index"), prices / prices.iloc[0], 1e-12)
        assert_close(bf.factor_table("sign(delta(close, 250))", market), np.sign(prices.diff(250)))
    bars = np.arange(2000)
    earned, _ = forward_returns(market, bars, bars + 20, delay=0)
    assert_close(np.sign(earned), np.sign(prices.diff(20))[20:2020])


@pytest.mark.parametrize("name", ["close", "high", "volume"])
def test_a_price_or_volume_is_adjusted_without_brackets_too(name):
    market = split_market("close", "high", "volume")
    bare = bf.factor_table(name, market)
    assert_close(bare, bf.factor_table(f"({name})", market))
    assert bare.iloc[2, 0] != pytest.approx(market.field(name)[2, 0])


def test_a_field_is_adjusted_however_its_owner_spelt_it():
    plain = split_market("close")
    market = bf.Market.from_returns(plain.frame("return"), fields={"Close": plain.frame("close")})
    for text in "Close", "(Close)":
        assert_close(bf.factor_table(text, market).iloc[:3, 0], [20, 22, 22])


def test_what_is_derived_from_fewer_fields():
    assert_close(first_asset("close", split_market("traded_value")), [1, 1.1, 1.1, 1.1, 1, 1, 1])
    assert_close(first_asset("volume", split_market("close", "traded_value"))[[0, 2, 5]], [99, 99, 89.1])
    assert_close(first_asset("adv2", split_market("close", "volume"))[:4], [100, 100, 100, 50])
    assert_close(first_asset("traded_value", split_market("close", "volume"))[:4], [2000, 2200, 2200, 0])
    with pytest.raises(bf.InputError, match="cannot be adjusted"):
        first_asset("high", split_market("high"))


def test_months_ago_goes_by_the_calendar():
    ends = np.flatnonzero(MARKET.clock.period_ends("monthly"))
    monthly = MARKET.frame("index").resample("ME").last()[: len(ends)]
    found = on_market({"m": "months_ago(index, 1) / months_ago(index, 12)"}, MARKET, ends)["m"]
    assert_close(found, (monthly.shift(1) / monthly.shift(12)).where(MARKET.universe[ends]))

    bar = MARKET.dates.searchsorted(MARKET.dates[ends[20]] + pd.Timedelta(days=12))
    then = MARKET.dates[bar] - pd.DateOffset(months=2)
    expected = (
        MARKET.frame("index")[then - pd.DateOffset(months=1) + pd.Timedelta(days=1) : then].ffill().iloc[-1]
    )
    found = on_market({"m": "months_ago(index, 2)"}, MARKET, np.array([bar]))["m"][0]
    assert_close(found, expected.where(MARKET.universe[bar]))
    assert np.nanmax(on_market({"n": "months(12)"}, MARKET)["n"]) == MARKET.clock.bars_per_year


def test_fundamentals_series_and_earlier_features():
    public = MARKET.dates[100]
    accounts = pd.DataFrame({"asset": MARKET.assets, "period_end": MARKET.dates[60], "available_at": public})
    market = MARKET.replace(fundamentals=bf.Fundamentals(accounts.assign(book_equity=6.0), period_months=12))
    earlier = Sampled(np.array([0]), np.full((1, 5), 2.0))
    source = PanelSource.of(Fields(market, features={"two": earlier}))
    source = replace(source, series={"level": np.arange(len(market.dates))})
    found = evaluate(
        {"f": "book_equity / two + delay(level, 1)"}, source, market.universe, np.array([99, 100])
    )
    assert np.isnan(found["f"][0]).all()
    assert_close(found["f"][1], np.where(market.universe[100] & (np.arange(70) < 5), 102, np.nan))


def test_a_series_called_index_leaves_the_assets_own_within_reach():
    level = np.arange(len(MARKET.dates), dtype=float)
    found = evaluate(
        {"f": "raw(index) - index"},
        replace(PanelSource.of(Fields(MARKET)), series={"index": level}),
        MARKET.universe,
    )
    assert_close(found["f"], np.where(MARKET.universe, MARKET.bridged("index") - level[:, None], np.nan))


def test_the_close_stands_still_over_a_missed_bar_or_two_but_not_over_a_halt():
    table = pd.DataFrame({"date": pd.bdate_range("2024-01-01", periods=8), "close": 5.0, "return": 0.0})
    halted = table.assign(asset="A", volume=[1, 1, 0, 0, 0, 0, 1, 1])
    market = bf.Market.from_returns(pd.concat([halted, *(table.assign(asset=k, volume=1) for k in "BC")]))
    assert_close(first_asset("close", market), [5, 5, 5, 5, np.nan, np.nan, 5, 5])
    assert_close(first_asset("$close", market), [5, 5, np.nan, np.nan, np.nan, np.nan, 5, 5])


def test_rows_that_are_never_computed_are_never_read(whole, monkeypatch):
    """Panels and registers are not cleared, so they are filled here with what would show."""
    empty = np.empty

    def dirty(shape, dtype=float, **options):
        return np.full(shape, 123, dtype) if dtype in (float, np.float32) else empty(shape, dtype, **options)

    monkeypatch.setattr(np, "empty", dirty)
    bars = np.arange(3, 750, 21)
    found = on_market(MIXED, MARKET, bars)
    for name in MIXED:
        np.testing.assert_array_equal(found[name], whole[name][bars], name)
