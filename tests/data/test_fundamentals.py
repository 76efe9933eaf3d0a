import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from btfactor.data.fundamentals.published import Fundamentals
from btfactor.errors import InputError

QUARTERS = pd.period_range("2018Q1", "2020Q4", freq="Q")


def records(rows, columns=("period_end", "available_at", "revenue"), **options):
    return Fundamentals(pd.DataFrame(rows, columns=columns).assign(asset="A"), **options)


def on(fundamentals, name, *dates):
    return [None if np.isnan(x) else x for x in fundamentals.panel(name, dates, ["A"])[:, 0]]


def last_day(period):
    return period.end_time.normalize()


def oracle(rows, asset, date, name, max_age_months):
    """Reads every row afresh for one asset and date, counting in calendar quarters."""
    known = {}
    for who, quarter, available, figure in sorted(rows, key=lambda row: row[2]):
        if who == asset and available <= date and figure is not None:
            known[quarter] = figure

    def value(quarter):
        parts = [known.get(quarter - back) for back in range(4 if "ttm" in name else 1)]
        return np.nan if None in parts else sum(parts)

    usable = [quarter for quarter in known if not np.isnan(value(quarter))]
    if not usable or date > last_day(max(usable).asfreq("M") + max_age_months):
        return np.nan
    return value(max(usable) - (4 if "year_ago" in name else 0))


@given(seed=st.integers(0, 10**6), max_age_months=st.sampled_from([5, 9, 18]))
def test_every_field_agrees_with_a_slow_oracle_under_gaps_and_restatements(seed, max_age_months):
    random = np.random.default_rng(seed)
    rows = [
        (asset, quarter, last_day(quarter) + pd.Timedelta(days=days), figure)
        for asset in "BA"
        for quarter in QUARTERS
        for days in np.cumsum(random.integers(1, 150, size=random.choice(4, p=[0.08, 0.5, 0.3, 0.12])))
        for figure in [None if random.random() < 0.08 else float(random.integers(-50, 100))]
    ]
    table = pd.DataFrame(rows, columns=["asset", "period_end", "available_at", "revenue"])
    table = table.assign(period_end=table["period_end"].map(last_day)).sample(frac=1, random_state=seed)
    fundamentals = Fundamentals(table, max_age_months=max_age_months, period_months=3)
    published = pd.DatetimeIndex(table["available_at"].iloc[:8])
    dates = pd.date_range("2018-01-31", "2022-12-31", freq="3ME").shift(2, "ME").union(published)
    dates = dates.union(dates[::2] - pd.Timedelta(days=1)).union(dates[::3] + pd.Timedelta(days=1))
    cut = dates[len(dates) // 2]
    for name in fundamentals.names:
        expected = np.array([[oracle(rows, a, date, name, max_age_months) for a in "ACB"] for date in dates])
        np.testing.assert_array_equal(fundamentals.panel(name, dates, list("ACB")), expected)
        order = random.integers(len(dates), size=len(dates))
        np.testing.assert_array_equal(fundamentals.panel(name, dates[order], list("ACB")), expected[order])
        truncated = fundamentals.until(cut).panel(name, dates[dates <= cut], list("ACB"))
        np.testing.assert_array_equal(truncated, expected[dates <= cut])


@pytest.mark.parametrize("layout", ["quarters", "year to date", "no fourth quarter", "quarters and years"])
@given(flows=st.lists(st.integers(-99, 99), min_size=12, max_size=12))
def test_every_reporting_layout_gives_the_same_twelve_months(layout, flows):
    rows = []
    for i, quarter in enumerate(QUARTERS):
        spans = {
            "quarters": [1],
            "year to date": [quarter.quarter],
            "no fourth quarter": [4 if quarter.quarter == 4 else 1],
            "quarters and years": [1, 4] if quarter.quarter == 4 else [1],
        }[layout]
        rows += [(last_day(quarter), 3 * span, sum(flows[i + 1 - span : i + 1])) for span in spans]
    fundamentals = records(rows, ["period_end", "period_months", "revenue"], lag_months=1)
    dates = [last_day(quarter) + pd.Timedelta(days=45) for quarter in QUARTERS]
    twelve = [None] * 3 + [sum(flows[i : i + 4]) for i in range(9)]
    assert on(fundamentals, "revenue_ttm", *dates) == twelve
    assert on(fundamentals, "revenue_ttm_year_ago", *dates) == [None] * 4 + twelve[:-4]


def test_year_ago_is_the_earlier_fiscal_year_as_restated_not_what_was_known_a_year_ago():
    fundamentals = records(
        [
            ("2018-12-31", "2019-04-20", 100),
            ("2019-12-31", "2020-02-10", 120),
            ("2018-12-31", "2020-03-02", 90),
        ]
    )
    dates = "2020-02-09", "2020-02-10", "2020-03-02"
    assert on(fundamentals, "revenue_ttm", *dates) == [100, 120, 120]
    assert on(fundamentals, "revenue_ttm_year_ago", *dates) == [None, 100, 90]


def test_quarters_of_twelve_and_seventeen_weeks_add_up():
    ends = pd.Timestamp("2020-09-01") + pd.to_timedelta(np.cumsum([12, 12, 12, 17, 12, 12, 12, 16]), "W")
    fundamentals = records(zip(ends, 2 ** np.arange(8), strict=True), ["period_end", "revenue"], lag_months=1)
    assert on(fundamentals, "revenue_ttm", *ends[3:] + pd.Timedelta(days=40)) == [15, 30, 60, 120, 240]


def test_a_row_stamped_by_its_period_end_is_held_back_and_counted():
    fundamentals = records([("2019-06-30", "2019-06-30", 1), ("2020-06-30", "2020-08-01", 2)], lag_months=1)
    assert on(fundamentals, "revenue", "2019-06-30", "2019-10-30", "2019-10-31") == [None, None, 1]
    assert any("1 of 2 rows are stamped on or before" in note for note in fundamentals.notes)


def test_a_declared_lag_dates_a_row_and_the_maximum_age_ends_it():
    fundamentals = records([("2019-12-31", 7)], ["period_end", "debt"], lag_months=4)
    dates = "2020-04-29", "2020-04-30", "2021-06-30", "2021-07-01"
    assert on(fundamentals, "debt", *dates) == [None, 7, 7, None]
    assert fundamentals.covered(dates, ["A", "B"]).tolist() == [[0, 0], [1, 0], [1, 0], [0, 0]]
    assert fundamentals.names == ("debt", "debt_year_ago")
    assert on(fundamentals.until("2020-04-29"), "debt", "2020-04-30") == [None]


def test_a_time_of_day_counts_from_the_next_day():
    stamps = pd.to_datetime(["2020-02-03 17:30", "2020-05-04 00:00"]).tz_localize("America/New_York")
    fundamentals = records([("2019-12-31", stamps[0], 1), ("2020-03-31", stamps[1], 2)])
    assert on(fundamentals, "revenue", "2020-02-03", "2020-02-04", "2020-05-04") == [None, 1, 2]


def test_statements_can_be_stacked_and_numeric_assets_match():
    keys = {"asset": [10001], "period_end": "2019-12-31", "available_at": "2020-02-03", "currency": "USD"}
    fundamentals = Fundamentals(pd.concat([pd.DataFrame(keys | {item: 5}) for item in ("revenue", "debt")]))
    assert fundamentals.items == ("revenue", "debt")
    assert [fundamentals.panel(item, ["2020-02-03"], [10001]).item() for item in ("revenue", "debt")] == [
        5,
        5,
    ]
    assert "'currency'" in fundamentals.notes[0]


def test_a_quarterly_filer_among_annual_ones_is_not_taken_for_annual():
    years = [(asset, f"{year}-12-31") for asset in "BCD" for year in range(2015, 2021)]
    table = pd.DataFrame(years + [("A", str(q.end_time.date())) for q in QUARTERS[:5]])
    fundamentals = Fundamentals(
        table.set_axis(["asset", "period_end"], axis=1).assign(revenue=1), lag_months=4
    )
    np.testing.assert_equal(fundamentals.panel("revenue_ttm", ["2020-01-31"], list("AB")), [[np.nan, 1]])
    assert "1 asset(s) report at other intervals" in fundamentals.notes[1]


def test_a_single_period_has_no_twelve_months_until_its_span_is_declared():
    rows = [("2019-12-31", "2020-02-03", 5)]
    assert on(records(rows, period_months=12), "revenue_ttm", "2020-02-03") == [5]
    with pytest.raises(InputError, match="Set period_months"):
        on(records(rows), "revenue_ttm", "2020-02-03")


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([("2019-12-31", None, 1)], {}, "declare a lag"),
        ([("2019-12-31", None, 1)], {"lag_months": 0}, "lag_months is 0"),
        ([("2019-12-31", None, 1)], {"lag_months": 18}, "Raise max_age_months"),
        ([("2019-12-31", None, 1)], {"lag_months": 4, "period_months": 5}, "period_months is 5"),
        ([("2019-12-31", None, 1), ("2019-12-31", None, 2)], {"lag_months": 4}, r"two values .*\(1 and 2\)"),
        ([("2019-12-31", "2020-02-01", 1), ("2019-12-31", None, 2)], {}, "its own later available_at"),
        ([("03/04/2019", "2020-02-01", 1)], {}, r"row 1 \(A\): period_end is '03/04/2019'"),
        ([(None, "2020-02-01", 1)], {}, "period_end is blank"),
        ([("2018-12-31", "2019-02-01", 1), ("2019-12-31", "2020-02-01", "1,5")], {}, "row 2 .* '1,5'"),
        ([("2019-12-31", "2020-02-01", np.inf)], {}, "revenue is 'inf'"),
        ([], {}, "no figures"),
    ],
)
def test_bad_records_are_refused_with_a_remedy(rows, options, message):
    with pytest.raises(InputError, match=message):
        records(rows, **options)


def test_real_placeholders_are_counted_and_apple_matches_its_annual_report(real_data):
    fundamentals = Fundamentals(pd.read_parquet(real_data / "sp500/fundamentals.parquet"))
    assert any("1,828 of" in note for note in fundamentals.notes)
    now, before = (
        fundamentals.panel(name, ["2024-11-01"], ["AAPL"]).item()
        for name in ("revenue_ttm", "revenue_ttm_year_ago")
    )
    assert (now, before) == pytest.approx((391_035e6, 383_285e6), rel=1e-6)


def test_dates_may_be_arrow_dates():
    table = pd.DataFrame(
        {"asset": ["A"], "period_end": "2019-12-31", "available_at": "2020-02-03", "debt": 1.0}
    )
    dated = table.astype(dict.fromkeys(["period_end", "available_at"], "date32[pyarrow]"))
    assert Fundamentals(dated).table.equals(Fundamentals(table).table)


def test_any_item_covers_a_firm_over_a_long_run_of_dates():
    rows = [("2018-03-31", 1, None), ("2019-12-31", None, 2)]
    fundamentals = records(rows, ["period_end", "debt", "cash"], lag_months=1, max_age_months=6)
    dates = pd.date_range("2018", "2021")
    expected = pd.date_range("2018-04-30", "2018-09-30").union(pd.date_range("2020-01-31", "2020-06-30"))
    assert dates[fundamentals.covered(dates, ["A"])[:, 0]].tolist() == expected.tolist()
