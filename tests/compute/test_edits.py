"""A class that says `cached` gets no old fit after an edit, and no new one without, in any process."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path
from types import ModuleType

import numpy as np
import pandas as pd
import pytest

import btfactor as bf

# The code above the strategy, and what its fit computes. VALUE, the files and the variables hold the value.
CODE = {
    "constant": ("K = VALUE", "K"),
    "literal": ("", "VALUE"),
    "helper": ("def f(): return VALUE", "f()"),
    "default argument": ("def f(k=VALUE): return k", "f()"),
    "keyword default": ("def f(*, k=VALUE): return k", "f()"),
    "closure": ("def make(k): return lambda: k\nf = make(VALUE)", "f()"),
    "partial": ("import functools\nf = functools.partial(max, VALUE)", "f(0)"),
    "function attribute": ("def f(): return f.k\nf.k = VALUE", "f()"),
    "class attribute": ("class C: pass\nC.k = VALUE", "C.k"),
    "metaclass": ("class M(type): k = VALUE\nclass C(metaclass=M): pass", "C.k"),
    "instance": ("import types\nc = types.SimpleNamespace(k=VALUE)", "c.k"),
    "slots": ("class C: __slots__ = ('k',)\nc = C()\nc.k = VALUE", "c.k"),
    "hidden from pickle": ("class C:\n def __getstate__(self): return {}\nc = C()\nc.k = VALUE", "c.k"),
    "dataclass": ("import dataclasses\n@dataclasses.dataclass\nclass C: k: float = VALUE", "C().k"),
    "enum": ("import enum\nclass E(enum.Enum): K = VALUE", "E.K.value"),
    "named tuple": ("import collections\nc = collections.namedtuple('C', 'k')(VALUE)", "c.k"),
    "dict": ("D = {'a': [VALUE]}", "D['a'][0]"),
    "long array": ("A = np.zeros(5000)\nA[2500] = VALUE", "A.sum()"),
    "masked array": ("A = np.ma.masked_greater([0.1, 0.2], VALUE)", "A.max()"),
    "frame": ("F = pd.DataFrame({'a': [VALUE]})", "F.a[0]"),
    "frame's attrs": ("F = pd.DataFrame()\nF.attrs['k'] = VALUE", "F.attrs['k']"),
    "series' name": ("N = pd.Series([1], name=VALUE)", "N.name"),
    "decorator": (
        "import functools\ndef by(k):\n def wrap(f):\n  @functools.wraps(f)\n  def g(): return k * f(1)\n"
        "  return g\n return wrap\nf = by(VALUE)(abs)",
        "f()",
    ),
    "decorator's state": (
        "import functools\nclass By:\n def __init__(s, f, k): functools.update_wrapper(s, f); s.k = k\n"
        " def __call__(s): return s.k\nf = By(lambda: 1, VALUE)",
        "f()",
    ),
    "single dispatch": (
        "import functools\n@functools.singledispatch\ndef f(x): return 0\nf.register(int, lambda x: VALUE)",
        "f(1)",
    ),
    "memoised": ("import functools\n@functools.cache\ndef f(): return VALUE", "f()"),
    "vectorised": ("f = np.vectorize(lambda x: VALUE)", "f(1)"),
}
OUTSIDE = {
    "imported module": ("import helper", "helper.K"),
    "imported name": ("from helper import K", "K"),
    "late import": ("def f():\n from late import K\n return K", "f()"),
    "file read on import": ("K = json.loads(Path('k.json').read_text())", "K"),
    "declared file": ("FILES = ['k.json']", "json.loads(Path('k.json').read_text())"),
    "declared folder": ("FILES = Path('parts')", "pd.read_parquet('parts').k[0]"),
}
BY_NAME = {
    "query": ("K = VALUE", "pd.DataFrame({'a': [.1, .2]}).query('a <= @K').a.max()"),
    "globals": ("def g(): return VALUE", "globals()['g']()"),
}
EDITS = CODE | OUTSIDE | BY_NAME
STRATEGY = """
import json, os
from pathlib import Path
import numpy as np, pandas as pd
import btfactor as bf
FILES = ()
{}
class S(bf.Strategy):
    cached = True
    depends_on = FILES

    def fit(self, view):
        with open("fits.log", "a") as log:
            log.write("x")
        self.k = float({})

    def decide(self, view):
        return {{"A": self.k}}
"""
CONFIG = (
    "data: {prices: p.csv}\nstrategy: ./s.py:S\nrebalance: weekly\nwalk_forward: {train: 10, every: 10}\n"
)
PRICES = pd.DataFrame({"A": 100.0 + np.arange(28) % 3}, pd.bdate_range("2020-01-01", periods=28, name="date"))


def source(kind, value):
    return STRATEGY.format(*EDITS[kind]).replace("VALUE", str(value))


def lay_out(value):
    """Put the value into the current folder's files."""
    Path("parts").mkdir(exist_ok=True)
    for name in ("helper.py", "late.py"):
        Path(name).write_text(f"K = {value}")
    Path("k.json").write_text(str(value))
    pd.DataFrame({"k": [value]}).to_parquet("parts/k.parquet")
    PRICES.to_csv("p.csv")
    Path("c.yaml").write_text(CONFIG)


def outcome(run):
    """The weights that were asked for, and the number of fits that really ran."""
    Path("fits.log").write_text("")
    return sorted(set(run().requested["A"])), len(Path("fits.log").read_text())


def from_file(kind, value, **options):
    Path("s.py").write_text(source(kind, value))
    return outcome(lambda: bf.run("c.yaml", **{"jobs": 1} | options))


def without_source(kind, value):
    """As in a notebook whose cell set the value: only the live objects tell."""
    module = ModuleType("cells")
    exec(source(kind, value), vars(module))
    terms = {"rebalance": "weekly", "walk_forward": {"train": 10, "every": 10}, "jobs": 1}
    return outcome(lambda: bf.backtest(module.S(), bf.Market.from_prices(PRICES), **terms))


@pytest.fixture
def edit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lay_out


@pytest.mark.parametrize("kind", EDITS)
def test_an_edit_refits_and_a_rerun_does_not(kind, edit):
    run = without_source if kind in CODE else from_file
    edit(0.1)
    assert run(kind, 0.1) == ([0.1], 2)
    assert run(kind, 0.1) == ([0.1], 0)
    edit(0.2)
    assert run(kind, 0.2) == ([0.2], 2)


def test_the_same_across_processes(edit):
    program = """
    import json, sys
    from test_edits import EDITS, from_file
    print(json.dumps({kind: from_file(kind, float(sys.argv[1])) for kind in EDITS}))
    """
    outcomes = []
    for value in (0.1, 0.1, 0.2):
        edit(value)
        command = [sys.executable, "-c", textwrap.dedent(program), str(value)]
        environment = os.environ | {"PYTHONPATH": str(Path(__file__).parent)}
        outcomes.append(json.loads(subprocess.check_output(command, env=environment)))
    assert outcomes[1] == {kind: [[0.1], 0] for kind in EDITS}
    assert outcomes[2] == {kind: [[0.2], 2] for kind in EDITS}


@pytest.mark.parametrize("kind", ["late import", "declared file", "memoised"])
def test_workers_that_are_already_running_see_the_edit(kind, edit):
    for value in (0.1, 0.2):
        edit(value)
        assert from_file(kind, value, jobs=2) == ([value], 2)
    assert from_file(kind, 0.2) == ([0.2], 0)


@pytest.mark.parametrize("kind", BY_NAME)
def test_code_whose_globals_cannot_be_sent_stays_in_this_process(kind, edit):
    edit(0.1)
    assert from_file(kind, 0.1, jobs=2) == ([0.1], 2)


@pytest.mark.parametrize("kind", ["constant", "late import", "declared file", "undeclared"])
def test_a_resumed_sweep_follows_the_same_rule(kind, edit):
    def swept(value):
        edit(value)
        undeclared = source("declared file", value).replace("cached = True", "").replace("= FILES", "= ()")
        Path("s.py").write_text(undeclared if kind == "undeclared" else source(kind, value))
        sweep = bf.sweep("c.yaml", {"costs.trade_bps": [0, 10]}, "out", report=False, jobs=1)
        assert sweep.table["total_return"][2] == sweep.open(2).metrics["total_return"]
        return [path.stat().st_mtime_ns for path in sorted(Path("out/variants").glob("*.parquet"))]

    assert (swept(0.1) == swept(0.1)) == (kind != "undeclared")
    swept(0.2)


def test_a_file_edited_under_a_running_process_poisons_no_later_one(edit):
    program = """
    import pathlib, sys, btfactor as bf, s
    path = pathlib.Path("s.py")
    if "= 0.1" in (text := path.read_text()):
        path.write_text(text.replace("= 0.1", "= 0.2"))
    print(bf.run("c.yaml", overrides={"strategy.class": "s:S"}).requested["A"].max())
    """
    edit(0.1)
    # Only the source tells these two apart: the value is kept in a library.
    Path("s.py").write_text(STRATEGY.format("json.setting = 0.1", "json.setting"))
    command = [sys.executable, "-B", "-c", textwrap.dedent(program)]
    assert [float(subprocess.check_output(command)) for _ in range(2)] == [0.1, 0.2]


def test_spelling_out_defaults_and_explaining_refit_nothing(edit):
    edit(0.1)
    defaults = "    size: float = 1\n    lags: tuple[int, ...] = (1, 2)\n    names: list[str] = ['A']\n"
    Path("s.py").write_text(source("constant", 0.1).replace("    def fit", f"{defaults}    def fit"))
    assert outcome(lambda: bf.run("c.yaml", out="run", report=False))[1] == 2
    spelt_out = {"strategy.size": 1.0, "strategy.lags": [1, 2]}
    assert outcome(lambda: bf.run("c.yaml", overrides=spelt_out))[1] == 0
    assert bf.explain("run", "2020-02-03").notes == []
    assert Path("fits.log").read_text() == ""


def test_a_kernel_is_named_after_the_files_beside_it_and_none_below(tmp_path):
    from btfactor.compiled import kernel

    def name():
        scope = {}
        exec(compile("def f(): return 1", str(tmp_path / "own.py"), "exec"), scope)
        return kernel(scope["f"]).__qualname__

    (tmp_path / "own.py").write_text("def f(): return 1")
    first = name()
    (tmp_path / ".venv").mkdir()
    (tmp_path / ".venv/library.py").write_text("x = 1")
    assert name() == first
    (tmp_path / "part.py").write_text("x = 1")
    assert name() != first


def test_copies_of_a_file_that_read_beside_themselves_share_no_fit_and_no_row(edit):
    edit(0.1)
    code = STRATEGY.format("", "Path(__file__).with_name('k.json').read_text()")
    for folder, value in ("a", "0.1"), ("b", "0.4"):
        Path(folder).mkdir()
        Path(folder, "s.py").write_text(code.replace("cached = True", ""))
        Path(folder, "k.json").write_text(value)
    sleeves = [{"class": f"./{folder}/s.py", "capital_weight": 1} for folder in "ab"]
    assert set(bf.run("c.yaml", overrides={"strategy": sleeves}).requested["A"]) == {0.5}
    sweep = bf.sweep("c.yaml", {"strategy": ["./a/s.py", "./b/s.py"]}, jobs=1)
    assert (sweep.returns(2)["return"].max() / sweep.returns(1)["return"].max()) == pytest.approx(4, rel=0.05)
