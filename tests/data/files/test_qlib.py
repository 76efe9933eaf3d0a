"""Qlib's binary folders. pyqlib 0.9.7 reads the same values from the one that `store` writes."""

import struct

import numpy as np
import pandas as pd
import pytest

import btfactor as bf
from btfactor.cli import check
from btfactor.data.files.reader import read_table
from btfactor.data.files.spec import DataSpec, Source
from btfactor.engine.benchmark import benchmark_label
from btfactor.errors import InputError

NAN = np.nan
DATES = pd.bdate_range("2021-03-01", periods=8)
# SH600001 splits two for one on its fourth day. SZ000002 lists a day late, and is suspended for three.
QUOTED = {
    "SH600001": (0, [20, 22, 24, 12.6, 13, 13, 14, 15], [1, 1, 1, 2, 2, 2, 2, 2]),
    "SZ000002": (1, [5, 5.5, NAN, NAN, NAN, 6.05, 6], [1] * 7),
    "SH600003": (0, [8, 9, 8, 9, 8, 9, 8, 9], [1] * 8),
    "SH000300": (0, [4000, 4040, 4000, 4100, 4100, 4200, 4158, 4200], [1] * 8),
}


def write(file, first, values):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(struct.pack(f"<{len(values) + 1}f", first, *values))


def write_store(folder, quoted=QUOTED, dates=DATES, amount=None, lot=1):
    """As Qlib's collector does: adjusted back from the last day, and then rebased to a first close of 1."""
    for name, (first, closes, shares) in quoted.items():
        close = np.array(closes, float)
        factor = np.array(shares) / shares[-1]
        adjusted = close * factor
        factor = np.where(np.isnan(close), NAN, factor / adjusted[0])
        fields = {"close": close * factor, "open": 0.99 * close * factor, "volume": 1000 / lot / factor}
        fields |= {"factor": factor, "adjclose": adjusted, "change": close * 0}
        fields |= {"amount": 1000 * close / amount} if amount else {}
        for field, values in fields.items():
            write(folder / "features" / name.lower() / f"{field}.day.bin", first, values)
    days = dates.strftime("%Y-%m-%d")
    texts = {
        "calendars/day.txt": days,
        "instruments/all.txt": [f"{name}\t{days[first]}\t{days[-1]}" for name, (first, *_) in quoted.items()],
        "instruments/csi300.txt": [
            "SH600001\t2021-03-01\t2021-03-02",
            "SH600001\t2021-03-08\t2099-12-31",
            "SZ000002\t2021-03-03\t2021-03-10",
        ],
    }
    for name, lines in texts.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("\n".join(lines) + "\n")
    return folder


@pytest.fixture
def store(tmp_path):
    return write_store(tmp_path / "cn_data")


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6)


def test_prices_and_volumes_are_as_quoted_and_returns_allow_for_the_split(store):
    market = bf.read_market(prices=store)
    assert set(market.panels) == {"open", "close", "volume", "traded_value"}
    closes = np.array(QUOTED["SH600001"][1])
    assert_close(market.frame("close")["SH600001"], closes)
    assert_close(market.frame("open")["SH600001"], 0.99 * closes)
    assert_close(market.frame("volume")["SH600001"], 1000)
    assert_close(market.frame("traded_value")["SH600001"], 1000 * closes)
    assert_close(market.frame("return")["SH600001"].iloc[:4], [NAN, 0.1, 2 / 22, 0.05])


def test_no_field_reveals_a_later_split(store, tmp_path):
    cut = {
        name: (first, closes[: 3 - first], shares[: 3 - first])
        for name, (first, closes, shares) in QUOTED.items()
    }
    before = bf.read_market(prices=write_store(tmp_path / "before", cut, DATES[:3]))
    after = bf.read_market(prices=store)
    for name in (*after.panels, "return"):
        assert_close(after.frame(name).iloc[:3][before.assets], before.frame(name))
    assert not {"adj_close", "adjclose", "factor"} & set(read_table(Source(path=store), "signals").frame)


def test_a_suspended_stock_stays_held_and_earns_its_move_when_it_resumes(store):
    market = bf.read_market(prices=store)
    assert_close(market.frame("volume")["SZ000002"], [NAN, 1000, 1000, 0, 0, 0, 1000, 1000])
    assert_close(market.frame("close")["SZ000002"], [NAN, 5, 5.5, 5.5, 5.5, 5.5, 6.05, 6])
    assert market.tradable[:, market.assets.get_loc("SZ000002")].tolist() == [0, 1, 1, 0, 0, 0, 1, 1]
    assert_close(market.frame("return")["SZ000002"].iloc[6], 0.1)


def test_an_instruments_file_is_a_universe_and_an_index_a_benchmark_and_no_asset(store):
    market = bf.read_market(store, prices=".", universe="instruments/csi300.txt", benchmark=".")
    assert sorted(market.assets) == ["SH600001", "SH600003", "SZ000002"]
    assert market.universe[:, market.assets.get_loc("SH600001")].tolist() == [1, 1, 0, 0, 0, 1, 1, 1]
    assert not market.universe[:, market.assets.get_loc("SH600003")].any()
    assert_close(market.benchmark[1:3], [0.01, -40 / 4040])
    assert "price index" in benchmark_label(market)


def test_assets_and_fields_choose(store):
    write(store / "features/sh600003/pe.day.bin", 2, [11, 12])
    source = {"path": store, "assets": ["sh600003", "SH000300"], "fields": ["pe"]}
    market = bf.read_market(prices=source, benchmark={"path": store, "assets": ["SH600001"]})
    assert sorted(market.assets) == ["SH000300", "SH600003"]
    assert set(market.panels) == {"pe"}
    assert_close(market.frame("pe")["SH600003"].iloc[:4], [NAN, NAN, 11, 12])
    assert_close(market.benchmark[3], 0.05)


@pytest.mark.parametrize(("amount", "lot"), [(1, 1), (1000, 100), (1, 100)])
def test_the_traded_amount_shows_whether_volume_is_in_lots(tmp_path, amount, lot):
    market = bf.read_market(prices=write_store(tmp_path, amount=amount, lot=lot))
    assert_close(market.frame("volume")["SH600003"], 1000)
    assert_close(market.frame("traded_value")["SH600003"].iloc[:2], [8000, 9000])


def test_a_missing_factor_never_passes_a_rebased_price_off_as_quoted(store):
    (store / "features/sh600001/factor.day.bin").unlink()
    market = bf.read_market(prices=store)
    assert market.frame("close")["SH600001"].isna().all()
    assert_close(market.frame("traded_value")["SH600001"].iloc[0], 20_000)
    for file in store.glob("features/*/factor.day.bin"):
        file.unlink()
    assert any("no factor" in note for note in bf.read_market(prices=store).notes)


def test_names_that_are_reserved_or_look_missing(tmp_path):
    quoted = {"PRN": QUOTED["SH600001"], "NA": QUOTED["SH600003"], "^GSPC": QUOTED["SH000300"]}
    store = write_store(tmp_path, quoted)
    (store / "features/prn").rename(store / "features/_qlib_prn")
    market = bf.read_market(store, prices=".", universe="instruments/all.txt", benchmark=".")
    assert sorted(market.assets) == ["NA", "PRN"]
    assert market.universe[1:].all()


def test_check_reads_the_folder_its_lists_and_a_yaml(store, capsys):
    config = store.parent / "run.yaml"
    config.write_text(
        "data: {prices: cn_data, universe: cn_data/instruments/csi300.txt, benchmark: cn_data}\n"
        "strategy: {class: formula, formula: close}\n"
    )
    expected = {
        store: "3 assets",
        store / "instruments/csi300.txt": "read as universe",
        config: "as benchmark",
    }
    for path, text in expected.items():
        check.command(str(path))
        output = capsys.readouterr().out
        assert "layout: Qlib" in output
        assert text in output


def test_a_run_records_every_file_that_is_read(store):
    recorded = DataSpec(prices="cn_data").paths(store.parent)["prices"]
    assert set(recorded) == {
        *store.rglob("*.bin"),
        store / "calendars/day.txt",
        store / "instruments/all.txt",
    }


def write_volumes(folder, shares, factor, as_traded, amount=None):
    """One stock, quoted at 10 throughout."""
    write_store(folder, {"SH600001": (0, [10] * len(shares), [1] * len(shares))}, DAYS[: len(shares)])
    ones = np.ones(len(shares))
    fields = {"close": 10 * factor * ones, "factor": factor * ones, "open": 10 * factor * ones}
    fields["volume"] = shares if as_traded else shares / factor
    fields |= {"amount": 10 * shares / amount} if amount else {}
    for field, values in fields.items():
        write(folder / f"features/sh600001/{field}.day.bin", 0, values)
    return folder


DAYS = pd.bdate_range("2021-03-01", periods=60)


@pytest.mark.parametrize("as_traded", [False, True])
@pytest.mark.parametrize("factor", [0.0371, 1.37, 241.93])
@pytest.mark.parametrize(
    ("size", "lot", "amount"),
    [(1e4, 1, None), (1e6, 100, None), (3e7, 100, None), (1e9, 1, 1), (1e9, 1, 1000)],
)
def test_volume_is_as_traded_however_it_is_stored(tmp_path, as_traded, factor, size, lot, amount):
    shares = (np.random.default_rng(0).uniform(0.5, 1.5, len(DAYS)) * size / lot).round() * lot
    market = bf.read_market(prices=write_volumes(tmp_path, shares, factor, as_traded, amount))
    assert_close(market.frame("volume")["SH600001"], shares)
    assert_close(market.frame("traded_value")["SH600001"], 10 * shares)


def test_a_setting_says_how_volume_is_stored_where_nothing_else_does(tmp_path):
    shares = np.random.default_rng(0).uniform(1e9, 2e9, len(DAYS))
    source = {"path": write_volumes(tmp_path, shares, 7.3, as_traded=True), "volume": "traded"}
    assert_close(bf.read_market(prices=source).frame("volume")["SH600001"], shares)


def test_a_folder_that_is_not_listed_is_no_asset_unless_it_is_asked_for(store):
    write(store / "features/sh600099/close.day.bin", 1, [3, 6, 9])
    market = bf.read_market(prices=store)
    assert "SH600099" not in market.assets
    assert any("SH600099" in note for note in market.notes)
    assert list(bf.read_market(prices={"path": store, "assets": "SH600099"}).assets) == ["SH600099"]


def test_a_bad_factor_costs_only_its_own_bar_or_stock(store):
    sound = bf.read_market(prices=store)
    write(store / "features/sh600003/factor.day.bin", 0, [1 / 8, 1 / 8, -1, *[1 / 8] * 5])
    market = bf.read_market(prices=store)
    pd.testing.assert_frame_equal(market.frame("return"), sound.frame("return"))
    assert_close(market.frame("close")["SH600003"].iloc[1:4], [9, NAN, 9])
    write(store / "features/sh600003/close.day.bin", 0, [-0.2, -0.1, 0.01, 0.5, 1, 1, 1, 1])
    market = bf.read_market(prices=store)
    assert sorted(market.assets) == ["SH600001", "SZ000002"]
    assert any("SH600003" in note and "negative" in note for note in market.notes)


CLOSE = "features/sh600003/close.day.bin"
DAMAGE = [
    (CLOSE, b"", "close.day.bin has 0 bytes"),
    (CLOSE, b"1234567", "close.day.bin has 7 bytes"),
    (CLOSE, (0.5, [1] * 7), "begins with 0.5"),
    (CLOSE, (NAN, [1] * 8), "begins with nan"),
    (CLOSE, (-1, [1] * 8), "begins with -1"),
    (CLOSE, (1, [1] * 8), "runs past the 8 sessions"),
    (CLOSE, (0, [1] * 6), r"close.day.bin ends 2 session\(s\) before"),
    (CLOSE, (0, [1, np.inf, *[1] * 6]), "the close on 2021-03-02 is inf"),
    (CLOSE, None, "SH600003 has no close.day.bin"),
    ("calendars/day.txt", b"2021-03-01\n\nsoon\n", "line 3: 'soon' is not a date"),
    ("calendars/day.txt", b"2021-03-02\n2021-03-01\n", "line 2: '2021-03-01' is not after"),
    ("calendars/day.txt", b"\xff\xfe\x00", "day.txt cannot be read"),
    ("calendars/day.txt", b"", "runs past the 0 sessions"),
    ("calendars/day.txt", None, "only daily ones are read"),
    ("instruments/all.txt", b"SH600009\t2021-03-01\t2021-03-10\n", "lists SH600009, which has no files"),
]


@pytest.mark.parametrize(("name", "content", "message"), DAMAGE)
def test_damage_is_refused(store, name, content, message):
    if content is None:
        (store / name).unlink()
    elif isinstance(content, bytes):
        (store / name).write_bytes(content)
    else:
        write(store / name, *content)
    with pytest.raises(InputError, match=message):
        bf.read_market(prices=store)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"returns": "."}, "give the file as `prices:`"),
        ({"prices": "features"}, "part of a folder of Qlib's"),
        ({"prices": ".", "universe": "."}, "instruments/all.txt"),
        ({"prices": ".", "benchmark": {"path": ".", "assets": ["SH300"]}}, "SH000300"),
    ],
)
def test_a_wrong_use_gets_the_right_one(store, keywords, message):
    with pytest.raises(InputError, match=message):
        bf.read_market(store, **keywords)
