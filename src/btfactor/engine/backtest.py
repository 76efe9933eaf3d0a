"""The public door to the event loop."""

from contextlib import ExitStack
from typing import Unpack

from btfactor.api.settings import Settings, SettingsKeywords
from btfactor.api.strategy import Strategy
from btfactor.compute.cache import Cache
from btfactor.compute.source_files import source_of
from btfactor.data.market import Market
from btfactor.engine.account import close_ledger, run_settings
from btfactor.engine.blend import Blend, schedule_in_words, with_settings
from btfactor.engine.loop import whole_loop
from btfactor.errors import InputError
from btfactor.results.provenance import Provenance
from btfactor.results.result import Result
from btfactor.signatures import taking


@taking(SettingsKeywords, Settings)
def backtest(
    strategy: Strategy,
    market: Market,
    *,
    name: str | None = None,
    cache: bool | Cache = True,
    jobs: int | None = None,
    importance: bool = True,
    **keywords: Unpack[SettingsKeywords],
) -> Result:
    """Run `strategy` on `market`. The keywords from `start` on are the fields of `bf.Settings`.

    name: the result's; by default the strategy's class.
    cache: whether, or where, the fits and features of built-in and `cached` classes are kept on disk.
    jobs: the processes for them; by default all cores, once the work has proved slow.
    importance: whether to measure that of a model's inputs, if the strategy has a `probe`.
    """
    settings = run_settings(market, Settings(**keywords))  # type: ignore[arg-type]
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
        traded = whole_loop(strategy, market, settings, cache, jobs, importance).finish()
    result = close_ledger(
        traded, settings, name or type(strategy).__name__, strategy, schedule_in_words(strategy, settings)
    )
    result.provenance = provenance
    return result
