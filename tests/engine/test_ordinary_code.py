"""Strategies as people write them: pandas answers, dataclasses, notebooks and late imports."""

import dataclasses
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import btfactor as bf
from btfactor.compute.contents import Contents
from small_markets import random_prices, table

MARKET = bf.Market.from_prices(random_prices(0))
SCORE = pd.Series({"D": 4.0, "C": 3.0, "B": 2.0, "A": 1.0})


def first_book(rule):
    class Rule(bf.Strategy):
        def decide(self, view):
            return rule(view)

    prices = table(A=[1, 1], B=[1, 1], C=[1, 1], D=[1, 1])
    market = bf.Market.from_prices(prices, fields={"volume": prices.assign(D=0)})
    return bf.backtest(Rule(), market).requested.iloc[0].tolist()


@pytest.mark.parametrize("score", [SCORE, SCORE.to_dict(), SCORE.drop("B"), SCORE.sort_index()])
def test_the_universe_meets_a_score_by_name(score):
    assert first_book(lambda view: bf.long_short(score, where=view.universe)) == [-0.5, 0, 0.5, 0]


def test_a_mask_whose_order_is_in_doubt_is_refused():
    with pytest.raises(bf.StrategyError, match="where has no labels"):
        first_book(lambda view: bf.long_short(SCORE, where=(SCORE > 2).to_numpy()))


def test_missing_and_masked_values_hold_nothing():
    assert bf.long_short([1, 2, 3], where=np.array([1, 1, np.nan])).tolist() == [-0.5, 0.5, 0]
    assert first_book(lambda view: np.ma.masked_array([0.25] * 4, [1, 0, 0, 1])) == [0, 0.25, 0.25, 0]


def test_a_fit_can_reset_an_attribute_to_its_first_value():
    class Ageing(bf.Strategy):
        cached = True
        age = decisions = 0

        def fit(self, view):
            self.age = 0

        def decide(self, view):
            self.age, self.decisions = self.age + 1, self.decisions + 1
            view.record("counts", {"age": self.age, "decisions": self.decisions})

    for _ in ("cold", "cached"):
        result = bf.backtest(Ageing(), MARKET, rebalance="daily", walk_forward={"train": 114, "every": 3})
        assert result.diagnostics[0].table.to_numpy().T.tolist() == [[1, 2, 3, 1, 2, 3], [1, 2, 3, 4, 5, 6]]


def test_a_fit_into_slots_is_refused_rather_than_lost():
    @dataclasses.dataclass(slots=True)
    class Slotted(bf.Strategy):
        weight: float = 0.0

        def fit(self, view):
            self.weight = 1.0

    with pytest.raises(bf.InputError, match="slots"):
        bf.backtest(Slotted(), MARKET, walk_forward={"train": 60})


def test_a_strategy_that_is_also_a_torch_module_is_told_what_to_do():
    import torch

    with pytest.raises(bf.InputError, match="Keep the network in an attribute"):
        type("Both", (bf.Strategy, torch.nn.Module), {})


def digest(source):
    scope = {"__name__": "notebook"}
    exec(f"import collections, re, types, typing\ndef fit(self): return HELPER, self.model\n{source}", scope)
    return Contents(scope["fit"]).digest


@pytest.mark.parametrize(
    "source",
    [
        "HELPER = re.compile('%d')",
        "HELPER = types.MappingProxyType({'a': %d})",
        "HELPER = {%d: 0}.keys()",
        "HELPER = collections.defaultdict(lambda: %d)",
        "class Pair(typing.NamedTuple):\n a: int\n def b(self): return %d\nHELPER = Pair(0)",
        "class HELPER:\n a = property(None, lambda self, value: %d)",
    ],
)
def test_an_edit_inside_any_kind_of_helper_changes_the_key(source):
    assert digest(source % 1) == digest(source % 1) != digest(source % 2)


def test_a_global_that_only_shares_an_attributes_name_leaves_the_key_alone():
    assert digest("model = 1") == digest("model = 2")


LATE_IMPORT = """
import pandas as pd
import btfactor as bf

class Random(bf.Strategy):
    def fit(self, view):
        import torch
        print(torch.rand(1).item())

    def decide(self, view):
        return None

market = bf.Market.from_prices(pd.DataFrame({"A": 1.0}, pd.bdate_range("2020", periods=30)))
for _ in range(2):
    bf.backtest(Random(), market, walk_forward={"train": 5}, cache=False)
"""


def test_torch_is_seeded_even_if_the_fit_is_the_first_to_import_it():
    first, second = subprocess.check_output([sys.executable, "-c", LATE_IMPORT], text=True).split()
    assert first == second
