"""What a run keeps for its portfolio rules, so that a rule made anew in every `decide` loses nothing."""

import copy
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from btfactor.api.view import View, scope_of
from btfactor.errors import InputError

_Key = tuple[str, int]
"""A rule's `repr`, and its place among the equal rules of a bar."""


@dataclass(eq=False)
class _Memory:
    bar: int = -1
    calls: list[tuple[Any, np.ndarray]] = field(default_factory=list)
    states: dict[_Key, dict[str, Any]] = field(default_factory=dict)
    used: tuple[_Key, ...] = ()
    """The states of this bar's calls."""
    earlier: tuple[_Key, ...] = ()
    """Those of the calls on the last bar before it that had any."""
    inherited: tuple[_Key, ...] = ()
    """Those of them that another rule has taken up."""


def _memory(view: View) -> _Memory:
    scope = scope_of(view)
    if scope.rule_memory is None:
        scope.rule_memory = _Memory()
    return scope.rule_memory


def last_calls(view: View) -> tuple[int, list[tuple[Any, np.ndarray]]]:
    """The last bar on which rules were called, and each of them with the scores that it got."""
    memory = _memory(view)
    return memory.bar, memory.calls


def calls(view: View) -> list[tuple[Any, np.ndarray]]:
    """Those, if that was on this bar."""
    bar, made = last_calls(view)
    return made if bar == view.bar else []


def note_call(view: View, rule: object, scores: np.ndarray) -> bool:
    """Note that `rule` got `scores`. Return whether the last call was to another rule."""
    memory = _memory(view)
    is_new = not memory.calls or memory.calls[-1][0] is not rule
    if memory.bar != view.bar:
        memory.bar = view.bar
        memory.calls = []
        for key in set(memory.inherited) - set(memory.used):
            del memory.states[key]
        memory.earlier = memory.used
        memory.used = memory.inherited = ()
    memory.calls.append((rule, scores))
    return is_new


def state(view: View, rule: object) -> dict[str, Any]:
    """A dict that lasts through the run. Equal rules on one bar are told apart by the order of the calls.

    A rule with new parameters goes on from the one of its class that had its turn in the last decision. It
    gets a copy, since that rule may yet be called too.
    """
    memory = _memory(view)
    name = repr(rule)
    key = name, sum(other is rule or repr(other) == name for other, _ in calls(view))
    kind = type(rule).__name__
    kin = [each for each in memory.earlier if each[0].startswith(f"{kind}(")]
    free = [each for each in kin if each not in memory.used + memory.inherited]
    source = key if key in memory.states or not free else free[0]
    is_overtaken = source != key and any(each not in free for each in kin[kin.index(source) :])
    if is_overtaken or (free and key in memory.inherited):
        raise InputError(
            f"Several {kind} rules have changed, and one has the parameters that another had, so their "
            f"memories cannot be told apart. Give each a subclass of {kind}, or use a bf.Blend."
        )
    if source != key:
        memory.states[key] = copy.deepcopy(memory.states[source])
        memory.inherited += (source,)
    memory.used += (key,)
    return memory.states.setdefault(key, {})


def caps(view: View) -> np.ndarray:
    """`market_cap` now, per asset, without its gross errors. NaN where it is unknown."""
    count = len(view.latest("market_cap"))
    return scope_of(view).feed.caps[view.bar, :count].copy()
