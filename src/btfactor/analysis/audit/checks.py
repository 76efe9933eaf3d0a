"""The leak audit: rerun the whole pipeline on altered data, and see what changes that should not."""

import copy
import dataclasses
import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from btfactor.analysis.audit.data import check_coverage, check_foresight, check_survivors
from btfactor.analysis.audit.findings import BLIND_SPOTS, Audit, Finding
from btfactor.analysis.audit.markets import no_signal, parts, scrambled
from btfactor.analysis.audit.reruns import WEIGHTS, Difference, Rerun, differences
from btfactor.api.settings import Settings
from btfactor.api.strategy import Strategy
from btfactor.compute.copies import Copies
from btfactor.data.market import Market
from btfactor.engine.account import run_settings
from btfactor.engine.blend import Blend, members
from btfactor.errors import BtfactorError, InputError, LeakError
from btfactor.progress import track
from btfactor.results.result import Result

CUTS = 6
CUTS_IF_HEAVY = 3
MOST_FITS = 3
# A normal t passes 4 once in 16,000 draws. The second limit is wider as real returns are not coin tosses.
NO_SIGNAL_T = 4.0
OUTSIDE_T = 5.0
# Below this a result is too weak for its decay to mean anything.
DELAY_T = 3.0
# On made-up data, a holding may not be listed, and a withdrawal may be more than the account. A forward
# would still earn its interest there.
_PLAIN_ACCOUNT: dict[str, Any] = {"initial": "cash", "flows": None, "hedge": None}


def audit_strategy(
    strategy: Strategy,
    market: Market,
    terms: Mapping[str, Any],
    name: str | None,
    cuts: int | None,
    all_fits: bool,
    jobs: int | None,
) -> Audit:
    """Test `strategy`, fitting included, for look-ahead. `bf.audit` describes the arguments."""
    if not isinstance(strategy, Strategy):
        raise InputError(f"strategy is {strategy!r}. Give an instance of a bf.Strategy subclass.")
    if cuts is not None and not (isinstance(cuts, int) and 1 <= cuts <= 1000):
        raise InputError(f"cuts is {cuts!r}. Give a whole number from 1 to 1,000.")
    settings = run_settings(market, Settings(**terms))
    name = name or type(strategy).__name__
    blind_spots = BLIND_SPOTS
    if strategy.learns and not all_fits:
        strategy, settings, spots = _fewer_fits(strategy, settings, market)
        blind_spots = (*blind_spots, *dict.fromkeys(spots))
    heavy = strategy.learns or any(sleeve.features() for sleeve in members(strategy.fresh()))
    checks: list[Callable[[], Finding]]
    copies = Copies(strategy)
    if copies.problem:
        spot = f"Values kept in globals between runs, since the code could not be copied ({copies.problem})."
        blind_spots = (*blind_spots, spot)
    rerun = Rerun(copies, settings, jobs)
    try:
        auditor = _Auditor(rerun, market, cuts or (CUTS_IF_HEAVY if heavy else CUTS))
    except LeakError as error:
        leak = Finding("future removed", "leak", f"{error} The run stops there, so no other rerun was made.")
        checks = [lambda: leak]
    else:
        reruns = {
            "future removed": auditor.removed,
            "future scrambled": auditor.scrambled,
            "outside data": auditor.outside,
            "no signal": auditor.no_signal,
            "one bar later": auditor.delayed,
        }
        checks = [partial(_attempt, *each) for each in reruns.items()]
        checks.append(lambda: check_foresight(market, settings, auditor.reads, copies.contents.data))
    first, last = settings.span(market.clock)
    checks += [lambda: check_survivors(market, first), lambda: check_coverage(market, first, last)]
    findings = [check() for check in track(checks, "Auditing", len(checks))]
    return Audit(name, {finding.check: finding for finding in findings}, blind_spots)


def _fewer_fits(
    strategy: Strategy, settings: Settings, market: Market
) -> tuple[Strategy, Settings, list[str]]:
    """The strategy and settings that keep every n-th refit, and the blind spots that this leaves."""
    if not strategy.learns:
        return strategy, settings, []
    if isinstance(strategy, Blend):
        sleeves = []
        spots = []
        for sleeve in strategy.parts:
            member, own, left = _fewer_fits(sleeve.strategy, sleeve.settings(settings), market)
            thinned_own = {**sleeve.own_settings, "walk_forward": own.walk_forward}
            sleeves.append((member, sleeve.capital_weight, thinned_own))
            spots += left
        blend = copy.copy(strategy)
        blend.sleeves = list(sleeves)
        return blend, settings, spots
    schedule = settings.walk_forward
    fits = len(schedule.windows(market.clock, *settings.span(market.clock)))
    if schedule.every is None or fits <= MOST_FITS:
        return strategy, settings, []
    thinned = dataclasses.replace(schedule, every=schedule.every * math.ceil(fits / MOST_FITS))
    spot = (
        f"Most of the {fits} fits. The audit refits every {thinned.every} bars instead of {schedule.every}, "
        "so its Sharpe ratios are not the run's. Ask for all fits to keep the schedule."
    )
    return strategy, dataclasses.replace(settings, walk_forward=thinned), [spot]


def _t_statistic(returns: Any) -> float:
    """The sum over the root of the sum of squares.

    If each return is as likely to be x as -x, its tails are about normal at worst, however fat the returns'.
    """
    size = float(np.linalg.norm(returns))
    return float(np.sum(returns)) / size if size > 1e-9 else 0.0


def _sharpe(result: Result) -> str:
    sharpe = result.metrics["gross_sharpe"]
    return "undefined" if sharpe is None else f"{sharpe:.2f}"


def _attempt(check: str, method: Callable[[str], Finding]) -> Finding:
    """A check's finding, even if its rerun stops. An honest strategy may well fail on made-up data."""
    try:
        return method(check)
    except LeakError as error:
        return Finding(check, "leak", str(error))
    except BtfactorError as error:
        return Finding(check, "not run", f"The rerun stopped: {error}")


class _Auditor:
    """The checks that rerun the strategy, against one reference run on the real data."""

    def __init__(self, rerun: Rerun, market: Market, cuts: int) -> None:
        self.rerun = rerun
        self.market = market
        self.seed = rerun.settings.seed
        self.reference = rerun(market, on_copy=False)
        self.last = market.clock.bar_on_or_before(self.reference.equity.index[-1])
        self.fits = [market.clock.bar_on_or_before(date) for date in self.reference.about["fits"]]
        self.cuts = self._choose_cuts(cuts)
        self.unrepeatable: set[str] | None = None

    def _choose_cuts(self, count: int) -> list[int]:
        """Decision bars, since a decision made at the very end of the data has most to lose."""
        dates = self.market.dates
        asked = self.reference.requested
        active = dates.get_indexer(asked.index[asked.abs().gt(0).any(axis=1)])
        # A watch, or a strategy of a blend, may answer between the run's decisions.
        bars = np.union1d(self.rerun.settings.decision_bars(self.market.clock), active)[1:]
        bars = bars[bars < self.last]
        bars = bars[(bars >= active.min(initial=len(dates))) & (bars > min(self.fits, default=0))]
        if not len(bars):
            raise InputError(
                "There is nothing to audit: no decision falls between the strategy's first position and "
                f"the end of the run, {dates[self.last]:%Y-%m-%d}. Give it a longer period."
            )
        # Just after a fit, a label that reaches too far has nothing to reach.
        near = self.fits if len(self.fits) == count else np.linspace(bars[0], bars[-1], count + 1)[:-1]
        return np.unique(bars[np.searchsorted(bars, near).clip(max=len(bars) - 1)]).tolist()

    def _changed(self, other: Result, bar: int) -> tuple[str, Difference] | None:
        """The output of `other` that first differs from the reference by `bar`, and not by mere chance."""
        found = differences(self.reference, other, self.market.dates[bar])
        if found and self.unrepeatable is None:
            again = self.rerun(self.market)
            self.unrepeatable = set(differences(self.reference, again, self.market.dates[self.last]))
        if found and self.unrepeatable and WEIGHTS in self.unrepeatable:
            raise _UnrepeatableError(
                "two runs on the same data ask for different weights, so a change proves nothing. Draw "
                "random numbers from view.seed, and keep no state outside the strategy."
            )
        return next((item for item in found.items() if item[0] not in (self.unrepeatable or ())), None)

    def _depends_on(self, part: str, bar: int, until: int) -> bool:
        """Whether scrambling one part of the data after `bar` changes anything by `until`."""
        try:
            return self._changed(self.rerun(scrambled(self.market, bar, self.seed, part)), until) is not None
        except BtfactorError:
            return False

    def reads(self, field: str) -> bool:
        return self._depends_on(field if field in parts(self.market) else "fundamentals", 0, self.last)

    def _leak(self, check: str, bar: int, output: str, difference: Difference) -> Finding:
        date, column, *values = difference
        was, became = (f"{value:.6g}" if isinstance(value, float) else value for value in values)
        fields = tuple(part for part in parts(self.market) if self._depends_on(part, bar, bar))
        source = ", ".join(map(repr, fields)) or "none of the values, so listings, exits or the data's length"
        detail = (
            f"On {date:%Y-%m-%d}, {output} for {column} is {was}, but {became} once the data after "
            f"{self.market.dates[bar]:%Y-%m-%d} is {check.split()[1]}. The later data it reads: {source}."
        )
        return Finding(check, "leak", detail, date, fields)

    def _unchanged(self, check: str, cuts: list[int]) -> Finding:
        dates = ", ".join(f"{self.market.dates[bar]:%Y-%m-%d}" for bar in cuts)
        return Finding(check, "pass", f"Weights, records and equity are the same up to each cut: {dates}.")

    def removed(self, check: str) -> Finding:
        for bar in self.cuts:
            date = self.market.dates[bar]
            try:
                if changed := self._changed(self.rerun(self.market.until(date)), bar):
                    return self._leak(check, bar, *changed)
            except _UnrepeatableError:
                raise
            except BtfactorError as error:
                detail = f"The run works on all the data, but not on that known on {date:%Y-%m-%d}: {error}"
                return Finding(check, "leak", detail, date)
        return self._unchanged(check, self.cuts)

    def scrambled(self, check: str) -> Finding:
        # No run can end on the bar of its first fit, but it can be scrambled from there.
        cuts = [*self.fits[:1], *self.cuts[1:]] if self.fits else self.cuts
        for bar, following in zip(cuts, [*cuts[1:], self.last + 1], strict=True):
            # Stopping short of the next cut saves its fit.
            end = self.market.dates[max(following - 1, bar + 1)]
            if changed := self._changed(self.rerun(scrambled(self.market, bar, self.seed), end=end), bar):
                return self._leak(check, bar, *changed)
        return self._unchanged(check, cuts)

    def outside(self, check: str) -> Finding:
        """A strategy that was shown scrambled data can time the real returns only from a copy of its own."""
        held = self.rerun(scrambled(self.market, 0, self.seed), **_PLAIN_ACCOUNT).weights.shift().iloc[1:]
        real = self.market.frame("return").loc[held.index, held.columns]
        # Without the means, holding a rising market would count as knowing it.
        t = _t_statistic(((held - held.mean()) * (real - real.mean())).sum(axis=1))
        facts = "Shown only scrambled data, its positions"
        if abs(t) < OUTSIDE_T:
            return Finding(check, "pass", f"{facts} do not foretell the real returns (t = {t:.1f}).")
        detail = (
            f"{facts} still foretell the real returns (t = {t:.1f}). It reads a file, global or parameter "
            "that no cut can reach. Give such data to the market, as signals dated when they became known."
        )
        return Finding(check, "leak", detail)

    def no_signal(self, check: str) -> Finding:
        result = self.rerun(no_signal(self.market, self.seed), stale_exit_return=0.0, **_PLAIN_ACCOUNT)
        t = _t_statistic(result.periods["gross_return"])
        facts = f"With a coin toss for each bar's sign, the gross Sharpe is {_sharpe(result)} (t = {t:.1f})."
        if abs(t) < NO_SIGNAL_T:
            return Finding(check, "pass", facts)
        return Finding(check, "leak", f"{facts} Only knowing the tosses can do that.")

    def delayed(self, check: str) -> Finding:
        delay = self.reference.about["delay"] + 1
        late = self.rerun(self.market, delay=delay)
        facts = f"The gross Sharpe goes from {_sharpe(self.reference)} to {_sharpe(late)} with delay {delay}."
        measured = self.reference.measured
        strong = _t_statistic(measured["gross_return"] - measured["risk_free"]) > DELAY_T
        if strong and (late.metrics["gross_sharpe"] or 0) < (self.reference.metrics["gross_sharpe"] or 0) / 2:
            advice = "A fast signal does that, but so do stale prices and data that is dated a bar early."
            return Finding(check, "warning", f"{facts} {advice}")
        return Finding(check, "pass", facts)


class _UnrepeatableError(BtfactorError):
    """The strategy's decisions change from one run to the next."""
