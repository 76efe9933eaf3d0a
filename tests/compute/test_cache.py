import os
import signal
import subprocess
import sys
from types import ModuleType

import numpy as np
import pandas as pd
import pytest

import btfactor as bf
from btfactor.compute.contents import Contents
from btfactor.engine import jobs
from btfactor.features import Characteristics
from small_markets import random_prices, rough_tables

SOURCE = """
import os, signal, sys
import numpy as np
import btfactor as bf

SIGN = 1

def helper(labels):
    return SIGN * np.nan_to_num(labels).mean(axis=0)

class Learner(bf.Strategy):
    cached = True
    reads_costs: bool = False
    fraction: float = 0.3

    def fit(self, view):
        if view.bar == 120 and sys.flags.quiet:  # an input that the cache does not follow
            os.kill(os.getpid(), signal.SIGKILL)
        print("fit", view.bar, flush=True)
        self.scores = dict(zip(view.assets, helper(view.labels())))
        self.cost = view.costs.trade_bps if self.reads_costs else None

    def decide(self, view):
        return bf.long_short([self.scores.get(name, np.nan) for name in view.assets], self.fraction)
"""
TERMS = {"rebalance": "weekly", "walk_forward": {"train": 40, "every": 40}}
PRICES, OPTIONS = rough_tables(0)


@pytest.fixture
def run(capsys):
    """Run a fresh definition of the learner; return the bars that were really fitted, and the equity."""

    def run(source=SOURCE, prices=PRICES, parameters=None, fundamentals=None, **terms):
        module = ModuleType("my_strategy")
        exec(source, vars(module))
        market = bf.Market.from_prices(prices, **OPTIONS, fundamentals=fundamentals)
        result = bf.backtest(module.Learner(**(parameters or {})), market, **TERMS | terms)
        return [int(line.split()[1]) for line in capsys.readouterr().out.splitlines()], result.equity.tolist()

    return run


def test_a_rerun_fits_nothing_and_gives_the_same_result(run):
    fitted, equity = run()
    assert fitted == [40, 80, 120]
    assert run() == ([], equity)


@pytest.mark.parametrize(("old", "new"), [("SIGN = 1", "SIGN = -1"), (".mean(", ".max("), ("= 0.3", "= 0.2")])
def test_editing_a_constant_a_helper_or_a_parameter_refits(run, old, new):
    run()
    assert run(SOURCE.replace(old, new))[0] == [40, 80, 120]


@pytest.mark.parametrize(("bar", "refitted"), [(40, [40, 80, 120]), (41, [80, 120]), (121, [])])
def test_a_changed_account_refits_from_the_day_it_was_public(run, bar, refitted):
    market = bf.Market.from_prices(PRICES, **OPTIONS)

    def accounts(debt):
        rows = {"asset": market.assets[:2], "period_end": market.dates[0], "debt": [debt, 5.0]}
        return bf.Fundamentals(pd.DataFrame(rows).assign(available_at=market.dates[[bar, 10]]))

    run(fundamentals=accounts(1.0))
    assert run(fundamentals=accounts(2.0))[0] == refitted


def test_editing_a_helper_that_is_imported_inside_fit_refits(run, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    source = SOURCE.replace("    return SIGN *", "    from lazy_helper import SCALE\n    return SCALE *")
    for scale, fitted in (("1", 3), ("1", 0), ("-10", 3)):
        (tmp_path / "lazy_helper.py").write_text(f"SCALE = {scale}")
        assert len(run(source)[0]) == fitted
        sys.modules.pop("lazy_helper", None)


def test_editing_data_refits_from_there_and_appending_does_not(run):
    run(prices=PRICES.iloc[:100])
    assert run()[0] == [120]
    edited = PRICES.copy()
    edited.iloc[60, 0] *= 1.01
    assert run(prices=edited)[0] == [80, 120]


def test_a_setting_refits_only_if_the_fit_read_it(run):
    costs = bf.Costs(trade_bps=5)
    run()
    assert run(costs=costs, limits=bf.Limits(gross=0.5), capital=5)[0] == []
    assert run(delay=2)[0] == [40, 80, 120]
    run(parameters={"reads_costs": True})
    assert run(parameters={"reads_costs": True}, costs=costs)[0] == [40, 80, 120]


def test_a_damaged_entry_is_recomputed_and_clearing_spares_other_files(run):
    _, equity = run()
    cache = bf.Cache()
    cut, flipped, _ = cache.entries()
    cut.write_bytes(cut.read_bytes()[:100])
    flipped.write_bytes(flipped.read_bytes().replace(b"A0", b"A9"))
    fitted, again = run()
    assert (len(fitted), again, run()[0]) == (2, equity, [])
    (cache.folder / "mine.txt").write_text("keep")
    assert cache.size() > 0
    cache.clear()
    assert [path.name for path in cache.folder.iterdir()] == ["mine.txt"]


def test_a_killed_run_resumes_and_two_runs_share_the_cache(tmp_path):
    prices = random_prices(0, bars=160)
    prices.to_parquet(tmp_path / "prices.parquet")
    market = f"bf.Market.from_prices(pd.read_parquet({str(tmp_path / 'prices.parquet')!r}))"
    call = f"bf.backtest(Learner(), {market}, **{TERMS}"
    program = f"{SOURCE}\nimport pandas as pd\nprint({call}).equity.iloc[-1])"
    killed = subprocess.run([sys.executable, "-q", "-c", program], capture_output=True)
    assert killed.returncode == -signal.SIGKILL
    both = [
        subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE, text=True) for _ in "ab"
    ]
    scope = {"pd": pd, "__name__": "whole"}
    exec(f"{SOURCE}\nwhole = {call}, cache=False)", scope)
    for process in both:
        *fitted, equity = process.communicate()[0].splitlines()
        assert set(fitted) <= {"fit 120"}
        assert float(equity) == scope["whole"].equity.iloc[-1]


UNDECLARED = SOURCE.replace("    cached = True\n", "")
SUBCLASS = f"{SOURCE}\nclass Learner(Learner):\n    pass\n"


@pytest.mark.parametrize("source", [UNDECLARED, SUBCLASS], ids=["silent", "subclass"])
def test_a_class_is_kept_only_if_it_says_so_itself(run, source):
    assert run(source)[0] == run(source)[0] == [40, 80, 120]
    assert bf.Cache().entries() == []
    assert [run(f"{SUBCLASS}    cached = True")[0] for _ in range(2)] == [[40, 80, 120], []]


def test_a_built_in_is_kept_but_not_its_subclass():
    class Mine(Characteristics):
        pass

    class Reader(bf.Strategy):
        feature: object

        def features(self):
            return [self.feature]

        def decide(self, view):
            return None

    market = bf.synthetic_market(assets=8, years=2, frequency="monthly")
    bf.backtest(Reader(feature=Mine(names="momentum")), market)
    assert not bf.Cache().entries()
    bf.backtest(Reader(feature=Characteristics(names="momentum")), market)
    assert bf.Cache().entries()


MARKET = bf.Market.from_prices(random_prices(0, bars=160))


def learner(source, **parameters):
    module = ModuleType("my_strategy")
    exec(source, vars(module))
    return module.Learner(**parameters)


def test_a_sweep_and_a_blend_share_undeclared_fits_and_leave_none_behind(capsys):
    vary = {"costs.trade_bps": [0, 10, 20]}
    bf.sweep(learner(UNDECLARED), vary, market=MARKET, settings=TERMS, jobs=1)
    assert capsys.readouterr().out.count("fit") == 3
    bf.backtest(bf.Blend([(learner(UNDECLARED), 0.5), (learner(UNDECLARED), 0.5)]), MARKET, **TERMS)
    assert capsys.readouterr().out.count("fit") == 3
    assert bf.Cache().entries() == []


def test_a_sweep_skips_no_fit_that_leaves_its_model_in_a_global():
    model = {}

    class Sloppy(bf.Strategy):
        def fit(self, view):
            model["size"] = view.bar / 200

        def decide(self, view):
            return {"A0": model["size"]}

    sweep = bf.sweep(Sloppy(), {"capital": [1, 2, 4, 8]}, market=MARKET, settings=TERMS, jobs=1)
    assert sweep.table["sharpe"].nunique() == 1


def test_a_sweep_skips_no_fit_that_leaves_its_model_in_a_file(tmp_path):
    path = str(tmp_path / "model.npy")

    class Sloppy(bf.Strategy):
        def fit(self, view):
            np.save(path, view.bar / 200)

        def decide(self, view):
            return {"A0": float(np.load(path))}

    sweep = bf.sweep(Sloppy(), {"capital": [1, 2, 4, 8]}, market=MARKET, settings=TERMS, jobs=1)
    assert sweep.table["sharpe"].nunique() == 1


def test_a_slow_undeclared_fit_is_told_of_the_cache_once(monkeypatch, capsys):
    def hints(source, **options):
        bf.backtest(learner(source), MARKET, **TERMS, **options)
        return capsys.readouterr().err.count("`cached = True`")

    monkeypatch.setattr(jobs, "_SLOW_SECONDS", 1e9)
    assert hints(UNDECLARED) == 0
    monkeypatch.setattr(jobs, "_SLOW_SECONDS", 0)
    assert (hints(UNDECLARED), hints(UNDECLARED, cache=False), hints(SOURCE)) == (1, 0, 0)


class ReadsInC(bf.Strategy):
    def fit(self, view):
        import lightgbm

        print("fit")
        self.size = lightgbm.Dataset("train.csv", params={"verbose": -1}).construct().get_label().mean()

    def decide(self, view):
        return {"A0": self.size}


class DeclaresItsFile(ReadsInC):
    cached = True
    depends_on = ("train.csv",)


@pytest.mark.parametrize(("kind", "fits"), [(ReadsInC, 3), (DeclaresItsFile, 2)])
def test_a_file_that_a_library_opens_is_never_stale(kind, fits, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for size in (0.5, 0.5, 0.25):
        (tmp_path / "train.csv").write_text("".join(f"{size},{row},{row % 3}\n" for row in range(40)))
        assert set(bf.backtest(kind(), MARKET, walk_forward={"train": 40}).requested["A0"]) == {size}
    assert capsys.readouterr().out.count("fit") == fits


def test_a_declared_file_must_exist(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(bf.InputError, match=r"DeclaresItsFile.depends_on has 'train.csv', which is no file"):
        bf.backtest(DeclaresItsFile(), MARKET, **TERMS)


def test_a_file_that_changes_during_the_run_leaves_no_fit_under_its_old_content(tmp_path):
    file = tmp_path / "size.txt"

    class Racing(bf.Strategy):
        cached = True
        depends_on = file

        def fit(self, view):
            self.size = float(file.read_text())

        def decide(self, view):
            if os.environ.get("RACE"):
                file.write_text("0.9")
            return {"A0": self.size}

    file.write_text("0.1")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RACE", "1")
        assert set(bf.backtest(Racing(), MARKET, **TERMS, jobs=1).requested["A0"]) == {0.1, 0.9}
    file.write_text("0.1")
    assert set(bf.backtest(Racing(), MARKET, **TERMS, jobs=1).requested["A0"]) == {0.1}


def test_the_standard_library_is_left_alone_while_a_fit_runs():
    class Looks(bf.Strategy):
        def fit(self, view):
            view.record("types", {"stat": type(os.stat).__name__, "environ": type(os.environ).__module__})

        def decide(self, view):
            return None

    seen = bf.backtest(Looks(), MARKET, walk_forward={"train": 40}, jobs=1).diagnostic("types")
    assert seen.iloc[0].tolist() == ["builtin_function_or_method", "os"]


ANY_MODEL = """
import enum, torch
import btfactor as bf

class Side(enum.Enum):
    LONG = 1

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gru = torch.nn.GRU(1, 2)

    def forward(self, x):
        return SCALE * self.gru(x)[0][-1, 0].abs().item()

SCALE = 1

class Learner(bf.Strategy):
    cached = True

    def fit(self, view):
        print("fit", view.bar)
        self.net, self.side, self.link = Net(), Side.LONG, lambda size: size / 2
        self.optimiser = torch.optim.Adam(self.net.parameters())

    def decide(self, view):
        assert isinstance(self.net, Net) and self.side is Side.LONG
        return {view.assets[0]: self.link(self.net(torch.ones(3, 1)))}
"""


def test_any_model_comes_back_with_the_classes_in_use(run):
    fitted, equity = run(ANY_MODEL, jobs=1)
    assert fitted == [40, 80, 120] and len(set(equity)) > 1
    assert run(ANY_MODEL) == ([], equity)


def test_a_model_from_a_worker_leaves_its_class_tied_to_the_users_globals():
    source = "SIZE = 0.1\nclass Model:\n    def size(self): return SIZE\n" + SOURCE
    strategy = learner(source.replace("self.cost =", "self.model = Model()\n        self.cost ="))
    bf.backtest(strategy, MARKET, **TERMS, jobs=2)
    variables = type(strategy).fit.__globals__
    variables["SIZE"] = 0.2
    assert variables["Model"]().size() == 0.2


@pytest.mark.parametrize("jobs", [1, 2])
@pytest.mark.parametrize("line", ["self.rows = (row for row in [])", "ROWS"], ids=["model", "global"])
def test_what_cannot_be_pickled_still_runs_and_the_result_says_so(line, jobs):
    source = "ROWS = (row for row in [])" + SOURCE.replace("self.cost =", f"{line}\n        self.cost =")
    result = bf.backtest(learner(source), MARKET, **TERMS, jobs=jobs)
    assert any("was not cached" in note and "generator" in note for note in result.notes)
    assert bf.Cache().entries() == []
    assert result.equity.equals(bf.backtest(learner(SOURCE), MARKET, **TERMS).equity)


@pytest.mark.skipif(os.name != "posix", reason="file modes")
def test_only_a_private_folder_is_used(run, tmp_path, monkeypatch):
    monkeypatch.setenv("BTFACTOR_CACHE", str(folder := tmp_path / "new"))
    umask = os.umask(0)
    try:
        run()
    finally:
        os.umask(umask)
    entries = bf.Cache().entries()
    assert {path.stat().st_mode & 0o777 for path in [folder, *entries]} == {0o700, 0o600}
    entries[0].chmod(0o666)
    assert len(run()[0]) == 1
    folder.chmod(0o770)
    assert run()[0] == [40, 80, 120]
    assert any("chmod 700" in note for note in bf.backtest(learner(SOURCE), MARKET, **TERMS).notes)
    with pytest.warns(UserWarning, match="chmod 700"):
        bf.sweep(learner(SOURCE), {"capital": [1, 2]}, market=MARKET, settings=TERMS, jobs=1)
    assert bf.Cache().entries() == entries
    folder.chmod(0o700)
    monkeypatch.setattr(os, "geteuid", lambda: folder.stat().st_uid + 1)
    assert any("another user" in note for note in bf.backtest(learner(SOURCE), MARKET, **TERMS).notes)


def test_prices_that_were_rounded_again_are_other_data(run):
    run(prices=PRICES.round(4))
    rebased = (0.9873 * PRICES).round(4)
    assert run(prices=rebased) == run(prices=rebased, cache=False)


def test_a_features_labels_count_the_prices_that_its_inputs_leave_out(capsys):
    class Labelled(bf.Feature):
        cached = True
        inputs, schedule, chunk = ("return",), "yearly", None

        def compute(self, view):
            print("computed")
            return {"mean": view.labels().mean()}

    class Reader(bf.Strategy):
        def features(self):
            return [Labelled()]

        def decide(self, view):
            return None

    prices = random_prices(0, bars=300)
    for spread, computed in ((0.01, 1), (0.01, 0), (0.0, 1)):
        fields = {"high": prices * (1 + spread), "low": prices * (1 - spread)}
        bf.backtest(Reader(), bf.Market.from_prices(prices, fields=fields))
        assert capsys.readouterr().out.count("computed") == computed


class Sized(bf.Strategy):
    lookback: int = 5
    size: float = 1.0
    inner: bf.Strategy | None = None
    _unkeyed = ("size",)


def test_an_unkeyed_parameter_is_left_out_only_for_the_owner_of_a_job():
    def job_key(strategy):
        return Contents(strategy, for_jobs=True).digest

    assert job_key(Sized()) == job_key(Sized(size=2.0))
    assert job_key(Sized().fresh()) == job_key(Sized(size=2.0).fresh())
    assert job_key(Sized()) != job_key(Sized(lookback=6))
    assert job_key(Sized(inner=Sized())) != job_key(Sized(inner=Sized(size=2.0)))
    assert Contents(Sized()).digest != Contents(Sized(size=2.0)).digest
