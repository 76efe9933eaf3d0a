"""What btfactor's own rules, features and `explain` take from a view, and a strategy has no use for."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from btfactor.api.answers import ByAsset, along
from btfactor.api.feed import Computed, Fields
from btfactor.api.view import View, account_of, scope_of
from btfactor.ledger.decisions import Plan
from btfactor.ledger.terms import Terms, terms_now


def order_terms(view: View) -> Terms:
    """The run's costs and limits as numbers, for an order that is given now."""
    return terms_now(account_of(view, "This portfolio rule"), len(view.assets))


def volatility_target(view: View) -> float | None:
    """The one to which the answer will be scaled. None for a strategy that is only scaled with its blend."""
    ledger = scope_of(view).ledger_for("This portfolio rule")
    return ledger.limits.volatility_target if ledger.limits_targets else None


def fill_returns(view: View, bars: int) -> np.ndarray:
    """The last `bars` x assets returns, each from one bar's fill to the next, less that bar's mean.

    It is 0 where a halt or a locked price left no fill to start from.
    """
    ledger = scope_of(view).ledger_for("This portfolio rule")
    inputs = ledger.coefficients.inputs
    locks = ledger.coefficients.locks
    returns = view.window("return", bars)
    before = np.s_[view.bar - bars : view.bar, : len(view.assets)]
    if inputs.at_open:
        sessions = 1 + inputs.estimates.session_returns[view.bar - bars : view.bar + 1, : len(view.assets)]
        returns = (1 + returns) * sessions[:-1] / sessions[1:] - 1
    known = ~np.isnan(returns) & ledger.market.tradable[before] & (locks[before] == 0 if len(locks) else True)
    means = returns.sum(axis=1, where=known) / np.maximum(known.sum(axis=1), 1)
    return np.where(known, returns - means[:, None], 0.0)


def varying_terms(view: View) -> dict[str, np.ndarray]:
    """By setting: each asset's value on this bar, for the costs and limits that name a field or a series."""
    ledger = scope_of(view).ledger_for("explain")
    inputs = ledger.coefficients.inputs
    terms = {name: inputs.whole(grid)[view.bar] for name, grid in inputs.varying.items()}
    if (name := "costs.half_spread_points") in terms:  # which the ledger keeps as money
        terms[name] = terms[name] / ledger.market.point_values(view.bar)
    return {name: values[: len(view.assets)] for name, values in terms.items()}


def record_plan(
    view: View,
    missed: tuple[str, float] | None,
    volatility: float,
    is_active: bool,
    risk: Callable[[View], Any],
) -> None:
    """Keep what an optimiser expects of this decision as a `Plan`, for the events and the tear sheet."""
    scope = scope_of(view)
    # A ledger that kept a view of itself would hold the whole market long after its run.
    without_ledger = View(replace(scope, ledger=None), view.bar)
    plan = Plan(missed, volatility, is_active, partial(risk, without_ledger))
    scope.ledger_for("This portfolio rule").decisions.plans[view.bar] = plan


def record_forecast(view: View, scores: ByAsset) -> np.ndarray:
    """Keep `scores` as this bar's forecast. Returns them along `assets`, NaN outside the universe."""
    scope = scope_of(view)
    market = scope.feed.market
    count = scope.feed.known[view.bar]
    lined_up = along(scores, market.assets, count, "score", np.nan)[:count]
    kept = np.where(market.universe[view.bar, :count] & np.isfinite(lined_up), lined_up, np.nan)
    scope.forecasts[view.bar] = kept
    return kept.copy()


def fields_read(view: View) -> list[str]:
    """The fields that have been read on this bar."""
    read = scope_of(view).reads.fields
    return [name for name, bar in read.items() if bar == view.bar and name in view.fields]


def maker_of(view: View, field: str) -> str | None:
    """The `described` feature that gives `field`, if one does."""
    sampled = scope_of(view).feed.fields.features.get(field)
    return sampled.maker if sampled else None


def latest_computed(view: View, names: tuple[str, ...], make: Callable[[Fields], Computed]) -> np.ndarray:
    """Names x assets, now. What `make` gives sees the whole market, so it must be unable to look ahead."""
    scope = scope_of(view)
    feed = scope.feed
    if names not in feed.stores:
        feed.stores[names] = make(feed.fields)
    store = feed.stores[names]
    scope.reads.add_fields(sorted(store.reads), view.bar)
    members = feed.market.universe[view.bar, : len(view.assets)]
    cells = np.empty((members.sum(), len(names)))
    store.fill(cells, dict(enumerate(names)), np.array([view.bar]), members[None])
    values = np.full((len(names), len(members)), np.nan)
    values[:, members] = cells.T
    return values
