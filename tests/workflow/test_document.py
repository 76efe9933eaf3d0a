import pytest
from hypothesis import given
from hypothesis import strategies as st

from btfactor.errors import InputError
from btfactor.workflow.config.document import Document, parse, to_yaml


def read(text):
    return parse(text, "a.yaml", numbered=True)[0]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1e-3", 0.001),
        ("1E6", 1e6),
        ("1_000_000", 1_000_000),
        ("-.5", -0.5),
        ("[ON, NO, NA, Y, 0700, 0x10, 12:30]", ["ON", "NO", "NA", "Y", "0700", "0x10", "12:30"]),
        ("[true, False, ~, null]", [True, False, None, None]),
        ("2020-02-30", "2020-02-30"),
        ("!!str 5", "5"),
    ],
)
def test_numbers_are_numbers_and_tickers_are_text(text, value):
    assert repr(read(f"key: {text}")["key"]) == repr(value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_windows_files_read_the_same(encoding):
    assert read("name: café\r\ndelay: 1\r\n".encode(encoding)) == {"name": "café", "delay": 1}


def test_a_merge_gives_way_to_own_keys_and_aliases_are_copies():
    values = read("a: &a {x: 1, y: [2]}\nb: {x: 3, <<: *a}\nc: {<<: [{x: 4}, *a]}")
    assert values["b"] == {"x": 3, "y": [2]}
    assert values["c"] == {"x": 4, "y": [2]}
    assert values["b"]["y"] is not values["a"]["y"]


def bomb(holder):
    levels = [f"a{n}: &a{n} " + holder(", ".join([f"*a{n - 1}"] * 9)) for n in range(1, 9)]
    return "\n".join(["a0: &a0 {x: 1}", *levels])


REFUSED = {
    "repeat": ("costs:\n  trade_bps: 5\n  trade_bps: 6", "line 3: 'trade_bps' is already set on line 2"),
    "tab": ("costs:\n\ttrade_bps: 5", "line 2.*spaces, not tabs"),
    "pasted": ("name:\N{NO-BREAK SPACE}a\ndelay: 1", "no-break spaces"),
    "quote": ("a: 1\nname: 'open", "line 2: not valid YAML"),
    "two documents": ("a: 1\n---\na: 2", "line 2: not valid YAML"),
    "code": ("a: !!python/object/apply:os.getcwd []", "line 1: the tag .* is not supported"),
    "false tag": ("a: !!int five", "not supported"),
    "list key": ("[1, 2]: 3", "plain word"),
    "encoding": ("name: café".encode("cp1252"), "Save it as UTF-8"),
    "alias bomb": (bomb(lambda aliases: f"[{aliases}]"), "20,000 values"),
    "merge bomb": (bomb(lambda aliases: f"{{<<: [{aliases}]}}"), "20,000 values"),
    "text bomb": (f"a: &a {'x' * 5000}\nb: [{'*a, ' * 100}]", "200,000 characters"),
    "cycle": ("a: &a [*a]", "20 levels"),
    "depth": ("a: " + "[" * 50_000, "20 levels"),
    "size": ("#" * 200_001, "larger than 200,000 bytes"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_refusals_name_the_cause(case):
    text, message = REFUSED[case]
    with pytest.raises(InputError, match=message):
        read(text)


texts = st.text(max_size=8) | st.sampled_from(["1e3", "0700", "ON", "null", "", "<<", "1_0", "2020-01-01"])
scalars = st.none() | st.booleans() | st.integers(-(10**20), 10**20) | st.floats(allow_nan=False) | texts
trees = st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(texts, inner), max_leaves=12)


@given(st.dictionaries(texts, trees, max_size=4))
def test_what_is_written_reads_back(values):
    assert read(to_yaml(values).encode()) == values


def test_overrides_reach_into_mappings_and_lists_and_take_the_blame():
    values, places = parse("costs: {trade_bps: 5}\nstrategy: [{skip: 1}, {skip: 2}]", "a.yaml", numbered=True)
    document = Document(values, places)
    changed = document.overridden(["costs.buy_bps=1e1", "strategy.1.skip=3", "limits.net=[0, 1]"])
    assert changed.values == {
        "costs": {"trade_bps": 5, "buy_bps": 10.0},
        "strategy": [{"skip": 1}, {"skip": 3}],
        "limits": {"net": [0, 1]},
    }
    assert document.values["strategy"][1] == {"skip": 2}
    assert changed.place(("costs", "trade_bps")) == "a.yaml, line 1"
    assert changed.place(("limits", "net", "0")) == "--set limits.net"


@pytest.mark.parametrize(
    ("override", "message"),
    [("delay", "KEY=VALUE"), ("delay.x=1", "single value"), ("list.2=1", "list of 2"), ("a=[", "not valid")],
)
def test_bad_overrides(override, message):
    with pytest.raises(InputError, match=message):
        Document({"delay": 1, "list": [1, 2]}, {}).overridden([override])


def test_overrides_apply_in_the_order_given():
    texts = ["costs.trade_bps=1", "costs={}", "costs.trade_bps=2"]
    assert Document({}, {}).overridden(texts).values == {"costs": {"trade_bps": 2}}
