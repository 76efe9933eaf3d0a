"""The public door to the event loop."""

from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

from btfactor.api.schedule import Rebalance
from btfactor.api.settings import Date, WalkForward
from btfactor.api.strategy import Strategy
from btfactor.compute.cache import Cache
from btfactor.compute.source_files import source_of
from btfactor.data.market import Market
from btfactor.engine.account import close_ledger, run_settings, settings_among
from btfactor.engine.blend import Blend, schedule_in_words, with_settings
from btfactor.engine.loop import Simulation
from btfactor.errors import InputError
from btfactor.ledger.costs import Costs
from btfactor.ledger.decisions import Fill
from btfactor.ledger.limits import Limits
from btfactor.results.provenance import Provenance
from btfactor.results.result import Result
from btfactor.signatures import suggesting


@suggesting
def backtest(
    strategy: Strategy,
    market: Market,
    *,
    start: Date | None = None,
    end: Date | None = None,
    rebalance: Rebalance = "monthly",
    delay: int | None = None,
    fill: Fill = "close",
    capital: float = 1_000_000.0,
    costs: Costs | Mapping[str, Any] | None = None,
    limits: Limits | Mapping[str, Any] | None = None,
    walk_forward: WalkForward | Mapping[str, Any] | None = None,
    seed: int = 0,
    stale_exit_return: float = 0.0,
    formulas: dict[str, str] | str | None = None,
    name: str | None = None,
    cache: bool | Cache = True,
    jobs: int | None = None,
) -> Result:
    """Run `strategy` on `market`.

    start, end: the run opens on the last bar on or before `start`. Earlier data is history.
    rebalance: when the strategy decides: on the last bar of each period ("daily" to "yearly", "2 weeks",
        "3 months"), on its first ("month start"), every so many bars, or on a list of dates.
    delay: bars from a decision to its fill; by default 1 on daily bars or at the open, else 0.
    fill: the price of that bar at which orders fill.
    capital: the opening cash, in the currency of the prices.
    costs, limits, walk_forward: see `bf.Costs`, `bf.Limits` and `bf.WalkForward`. A dict will do.
    seed: for the generators of Python, numpy and torch.
    stale_exit_return: the decimal return at which a name is closed if it leaves without a declared one.
    formulas: fields for any strategy, as {name: text} or "alpha158". See `bf.Formulas`.
    name: the result's; by default the strategy's class.
    cache: whether, or where, the fits and features of built-in and `cached` classes are kept on disk.
    jobs: the processes for them; by default all cores, once the work has proved slow.
    """
    settings = run_settings(market, settings_among(locals()))
    if not isinstance(strategy, Strategy):
        raise InputError(
            f"strategy is {strategy!r}. Give an instance of a bf.Strategy subclass, as in Momentum()."
        )
    for member, own in with_settings(strategy, settings):
        if not len(own.decision_bars(market.clock)):
            raise InputError(
                f"No date under rebalance lies between the run's start and end, so {type(member).__name__} "
                "would never decide. Add one, or move them."
            )
    provenance = Provenance(tuple(source_of(strategy)))
    with ExitStack() as stack:
        cache = Cache() if cache is True else cache
        if cache and not cache.command and isinstance(strategy, Blend):  # its strategies may share work
            cache = stack.enter_context(cache.for_one_command())
        traded = Simulation(cache, jobs).run(strategy, market, settings)
    result = close_ledger(
        traded, settings, name or type(strategy).__name__, strategy, schedule_in_words(strategy, settings)
    )
    result.provenance = provenance
    return result
