import numpy as np
import pandas as pd
import pytest

import btfactor as bf
from small_markets import random_prices, table


def test_long_wide_prices_and_returns_agree():
    prices = random_prices(0)
    long = prices.rename_axis(index="Date", columns="Ticker").stack().rename("price").reset_index()
    expected = prices.pct_change().iloc[1:].to_numpy()
    for market in (
        bf.Market.from_prices(prices),
        bf.Market.from_prices(long.sample(frac=1, random_state=0)),
        bf.Market.from_prices(prices.stack().to_frame("price")),
        bf.Market.from_prices(prices.tz_localize("Asia/Jakarta")),
        bf.Market.from_prices(prices.set_axis(prices.index.strftime("%Y-%m-%d"))),
        bf.Market.from_returns(prices.pct_change()),
    ):
        assert market.dates[-1] == prices.index[-1]
        np.testing.assert_allclose(market.returns[-len(expected) :], expected, atol=1e-15)


def test_tickers_stay_text_and_extra_columns_become_fields():
    names, dates = ["NA", "ON", "0700"], ["2020-01-06", "2020-01-07"]
    rows = [(date, name, 1.0, len(name), name + "!") for date in dates for name in names]
    market = bf.Market.from_prices(pd.DataFrame(rows, columns=["date", "asset", "price", "size", "tag"]))
    assert market.frame("size").iloc[0].to_dict() == {"0700": 4, "NA": 2, "ON": 2}
    assert market.frame("tag").iloc[1]["NA"] == "NA!"


def test_fields_align_by_label():
    market = bf.Market.from_prices(
        table(A=[1, 1, 1], B=[1, 1, 1]), fields={"x": table(Z=[9] * 2, B=[1, 2]).iloc[::-1]}
    )
    np.testing.assert_array_equal(market.field("x"), [[np.nan, 1], [np.nan, 2], [np.nan, np.nan]])


def test_a_monthly_field_waits_for_the_months_end_and_a_signal_known_on_its_date_only_for_its_date():
    monthly = table("2020-01-01", "MS", A0=[1, 2, 3])
    market = bf.Market.from_prices(
        random_prices(0), fields={"bar": monthly}, signals={"news": monthly}, stamped={"news": "end"}
    )
    assert market.frame("bar").loc["2020-02-27":"2020-02-28", "A0"].tolist() == [1, 2]
    assert market.frame("news").loc["2020-01-31":"2020-02-03", "A0"].tolist() == [1, 2]
    assert market.frame("news")["A0"]["2020-05":].isna().all()


@pytest.mark.parametrize(
    ("kind", "data", "message"),
    [
        ("prices", table(A=[1, 1], B=[1, 0]), r"x.csv: B has a price of 0.0 on 2020-01-07"),
        ("returns", table(A=[0, -1.5]), r"x.csv: A has a return of -1.5 on 2020-01-07"),
        (
            "prices",
            table(A=[1, 2]).astype(object).replace(2, "two"),
            r"x.csv: A has a value of two on 2020-01-07",
        ),
        (
            "prices",
            pd.concat([table(A=[1, 2]), table(A=[1, 3])]),
            r"x.csv: A has two .* on 2020-01-07 \(2.0 and 3.0\)",
        ),
        ("prices", table(A=[1, 2]).reset_index(drop=True), r"x.csv: '0' is not a date"),
        ("prices", table(freq="QE", A=[1, 2, 3]), r"daily, weekly or monthly"),
    ],
)
def test_bad_data_is_refused_with_its_place(kind, data, message):
    with pytest.raises(bf.InputError, match=message):
        getattr(bf.Market, f"from_{kind}")(data, sources={kind: "x.csv"})


def test_days_that_were_only_filled_forward_are_no_bars():
    prices = random_prices(0).drop(pd.Timestamp("2020-01-20"))
    assert bf.Market.from_prices(prices.asfreq("D").ffill()).dates.equals(prices.index)


def test_identical_duplicates_and_empty_dates_are_dropped():
    prices = table(A=[1, np.nan, 2])
    assert bf.Market.from_prices(pd.concat([prices, prices])).dates.equals(prices.index[[0, 2]])


@pytest.mark.parametrize("freq", ["MS", "ME", "BME"])
def test_monthly_bars_are_stamped_at_the_months_end(freq):
    market = bf.Market.from_prices(table("2020-01-01", freq, A=range(1, 7)))
    assert market.dates.equals(pd.date_range("2020-01-31", "2020-06-30", freq="ME"))


@pytest.mark.parametrize(("freq", "first"), [("W-MON", 10), ("W-FRI", 10), ("W-SUN", 10), ("W-WED", 8)])
def test_weekly_bars_are_stamped_at_the_weeks_end(freq, first):
    market = bf.Market.from_prices(table("2020-01-06", freq, A=range(1, 5)))
    assert (market.frequency, market.dates[0], len(market.dates)) == (
        "weekly",
        pd.Timestamp(2020, 1, first),
        4,
    )


@pytest.mark.parametrize(
    "dates", [["01-31", "02-28", "03-31", "04-15"], ["01-01", "02-01", "03-01", "04-01", "04-15"]]
)
def test_an_unfinished_month_is_dropped(dates):
    market = bf.Market.from_prices(pd.DataFrame({"A": 1.0}, [f"2020-{date}" for date in dates]))
    assert market.dates[-1] == pd.Timestamp("2020-03-31")
    assert "unfinished" in market.notes[0]


def test_the_final_bar_ends_a_period_only_if_no_session_is_left():
    def ends_month(last, **options):
        prices = pd.DataFrame({"A": 1.0}, pd.bdate_range("2024-01-02", last))
        return bf.Market.from_prices(prices, **options).clock.period_ends("monthly")[-1]

    assert ends_month("2024-08-30")  # a Friday, before a weekend that ends the month
    assert not ends_month("2024-08-29")
    assert not ends_month("2024-03-28")
    assert ends_month("2024-03-28", calendar="XNYS")  # Good Friday follows


def test_daily_series_are_compounded_between_monthly_bars():
    levels = random_prices(3, bars=130)["A0"]
    monthly = levels.resample("ME").last().to_frame()
    for benchmark in (levels, levels.pct_change().dropna()):
        market = bf.Market.from_prices(monthly, benchmark=benchmark, risk_free=pd.Series(1e-4, levels.index))
        np.testing.assert_allclose(market.benchmark[1:], monthly["A0"].pct_change().iloc[1:])
        assert market.risk_free[1] == pytest.approx(1.0001**20 - 1)


def test_a_monthly_rate_is_spread_over_the_months_days():
    rates = pd.Series([0.001, 0.004, 0.002], pd.date_range("2020-01-01", periods=3, freq="MS"))
    market = bf.Market.from_prices(random_prices(0, bars=60), risk_free=rates)
    assert np.prod(1 + market.risk_free[market.dates.month == 2]) == pytest.approx(1.004)


@pytest.mark.parametrize("role", ["benchmark", "risk_free"])
@pytest.mark.parametrize("missing", [slice(0, 10), slice(40, 70), slice(110, None)])
def test_a_series_that_does_not_cover_the_run_is_an_error(role, missing):
    prices = random_prices(0)
    market = bf.Market.from_prices(
        prices, **{role: pd.Series(1e-4, prices.index).drop(prices.index[missing])}
    )
    with pytest.raises(bf.InputError, match=f"{role}: .* misses"):
        bf.replay(prices.iloc[:1] * 0, market)


def test_an_annual_rate_given_per_day_is_refused():
    prices = random_prices(0)
    with pytest.raises(bf.InputError, match="a year"):
        bf.Market.from_prices(prices, risk_free=pd.Series(0.04, prices.index))


def test_a_cut_market_has_no_later_entrant_and_keeps_the_calendar():
    market = bf.synthetic_market(assets=40, years=3)
    cut = market.until("2023-03-15")
    assert cut.quoted.any(axis=0).all()
    assert len(cut.assets) < len(market.assets)
    assert cut.returns.base is None
    np.testing.assert_array_equal(
        cut.clock.period_ends("monthly"), market.clock.period_ends("monthly")[: len(cut.dates)]
    )


def test_the_synthetic_market_is_seeded_and_has_every_kind_of_gap():
    market = bf.synthetic_market()
    np.testing.assert_array_equal(market.returns, bf.synthetic_market().returns)
    assert market.known[0] < market.known[-1]
    assert 0 < market.exits.declared.sum() < len(market.exits.bars)
    assert (market.quoted[:-11] & ~market.quoted[1:-10] & market.quoted[11:]).any()
    assert (market.member[:-1] & ~market.member[1:] & market.quoted[1:]).any()


def test_stacked_tables_and_text_with_utc_offsets_are_read():
    prices = random_prices(0)
    for data in (
        prices.rename_axis("Date").stack(),
        prices.unstack(),
        prices.rename_axis(index="date", columns="permno").stack().to_frame("price"),
        prices.stack().to_frame("price").assign(filed=pd.Timestamp("2019-12-31")),
        prices.set_axis(prices.index.tz_localize("America/New_York").astype(str)),
    ):
        market = bf.Market.from_prices(data)
        assert market.dates.equals(prices.index)
        np.testing.assert_allclose(market.returns[1:], prices.pct_change().iloc[1:], atol=1e-15)


def test_fridays_row_does_not_reach_a_week_that_ends_on_wednesday():
    fridays = table("2020-01-10", "W-FRI", A=[10, 17, 24])
    market = bf.Market.from_prices(table("2020-01-08", "W-WED", A=[1] * 4), signals={"day": fridays})
    np.testing.assert_array_equal(market.field("day")[:, 0], [np.nan, 10, 17, 24])


def test_a_sparse_field_is_not_seen_before_its_date_or_its_quarters_end():
    prices, dates = random_prices(0, bars=200), ["2020-01-14", "2020-01-31", "2020-02-11", "2020-02-25"]
    fields = {"day": pd.DataFrame({"A0": [14, 31, 11, 25]}, dates), "last": prices.resample("QS").last()}
    market = bf.Market.from_prices(prices, fields=fields)
    assert market.frame("day").loc["2020-01-30":"2020-01-31", "A0"].tolist() == [14, 31]
    seen = market.frame("last").loc["2020-06-29":"2020-06-30", "A0"]
    assert seen.tolist() == prices.loc[["2020-03-31", "2020-06-30"], "A0"].tolist()


def test_a_capitalised_volume_field_silences_a_bar():
    market = bf.Market.from_prices(table(A=[1, 1]), fields={"Volume": table(A=[0, 5])})
    assert market.universe[:, 0].tolist() == [False, True]


def test_a_delisting_loss_is_not_dropped_for_its_spelling():
    prices = table(A=[1, 1, 1]).set_axis([10001], axis=1)
    delistings = pd.DataFrame({"asset": [10001.0], "date": ["2020-01-07"], "return": [-0.9]})
    assert bf.Market.from_prices(prices, delistings=delistings).exits.returns.tolist() == [-0.9]
    with pytest.raises(bf.InputError, match="Rename 'dlret'"):
        bf.Market.from_prices(prices, delistings=delistings.rename(columns={"return": "dlret"}))


def test_annual_rates_are_refused_even_if_most_are_near_zero():
    prices = random_prices(0)
    with pytest.raises(bf.InputError, match="a year"):
        bf.Market.from_prices(prices, risk_free=pd.Series([0.001] * 90 + [0.04] * 30, prices.index))


@pytest.mark.parametrize("mistake", [lambda prices: prices, lambda prices: prices / prices.shift()])
def test_prices_or_gross_returns_given_as_returns_are_refused(mistake):
    with pytest.raises(bf.InputError, match="hardly any is negative"):
        bf.Market.from_returns(mistake(random_prices(0)))


def test_a_changed_universe_does_not_share_the_callers_mask():
    market = bf.Market.from_prices(random_prices(0))
    narrowed = market.replace(member=(mask := market.member.copy()))
    mask[:] = False
    assert narrowed.member.all()


def test_a_market_made_from_frames_has_its_flaws_in_the_notes_the_page_and_the_run_folder(tmp_path):
    prices = random_prices(0)
    prices.iloc[60:, 0] /= 4
    members = pd.DataFrame({"Ticker": [*prices, "GONE"], "Start": "2000-01-01", "End": None})
    result = bf.replay(prices.iloc[:1] * 0 + 0.1, bf.Market.from_prices(prices, universe=members))
    folder = bf.save(result, tmp_path / "run")
    for text in (str(result.notes), str(bf.load(folder).notes), (folder / "report.html").read_text("utf-8")):
        assert "a split not adjusted for" in text and "absent for 1 member" in text


def test_a_monthly_rate_is_spread_over_the_weeks_that_the_data_has_yet_to_reach():
    prices = table("2020-01-03", "W-FRI", A=range(1, 41))
    rates = pd.Series(0.004, pd.date_range("2020-01-31", "2020-12-31", freq="ME"))
    market = bf.Market.from_prices(prices, risk_free=rates)
    assert market.dates[-1] == pd.Timestamp("2020-10-02")
    assert (1 + market.risk_free[-1]) ** 5 == pytest.approx(1.004)


def test_a_benchmark_of_weights_takes_no_currency():
    prices = table(A=[1, 2, 3], B=[1, 2, 3])
    with pytest.raises(bf.InputError, match="The benchmark has a currency"):
        bf.Market.from_prices(prices, benchmark=prices * 0 + 0.5, currency="USD", benchmark_currency="EUR")


def test_a_volume_waits_for_its_available_at():
    prices = table(A=[1, 2, 3])
    rows = {"date": prices.index[:2], "asset": "A", "available_at": prices.index[1:], "volume": [10, 20]}
    market = bf.Market.from_prices(prices, fields=pd.DataFrame(rows))
    np.testing.assert_array_equal(market.field("volume")[:, 0], [np.nan, 10, 20])


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (
            {"fields": {"volume": table(A=[1, 2]).map("{:.0f},000".format)}},
            "'volume' in prices: A has a value of 1,000",
        ),
        ({"fundamentals": table(A=[1, 2])}, r"Give bf.Fundamentals\(table\)"),
        ({"universe": "AAPL"}, "universe is 'AAPL'. Give a list"),
    ],
)
def test_an_input_of_the_wrong_type_gets_a_remedy(inputs, message):
    with pytest.raises(bf.InputError, match=message):
        bf.Market.from_prices(table(A=[1, 2]), **inputs)
