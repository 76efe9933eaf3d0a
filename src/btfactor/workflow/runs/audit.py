"""The audit of a YAML configuration, of a saved run, or of a strategy and a market."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Unpack

from btfactor.analysis.audit.checks import audit_strategy
from btfactor.analysis.audit.findings import Audit
from btfactor.api.settings import SettingsKeywords
from btfactor.api.strategy import Strategy
from btfactor.data.market import Market
from btfactor.errors import InputError
from btfactor.workflow.config.document import Overrides


def audit(
    subject: Strategy | str | Path,
    market: Market | None = None,
    *,
    name: str | None = None,
    cuts: int | None = None,
    all_fits: bool = False,
    jobs: int | None = None,
    data: str | Path | None = None,
    overrides: Overrides | None = None,
    **settings: Unpack[SettingsKeywords],
) -> Audit:
    """Test for look-ahead. It takes a strategy, a market and `settings` like `backtest`, or YAML like `run`.

    `cuts` is the number of dates after which the data is removed and scrambled: by default 6, or 3 with fits
    or features. A learner's refits are thinned to three, spread over the run, unless `all_fits` is set.
    """
    terms = dict(settings)
    importing: AbstractContextManager[None] = nullcontext()
    if isinstance(subject, str | Path):
        from btfactor.workflow.config.load import load_config

        config = load_config(subject, data, overrides)
        subject = config.strategy
        market = config.market() if market is None else market
        name = name or config.name
        importing = config.importing()
        terms = vars(config.settings) | terms
    elif market is None or data is not None or overrides is not None:
        raise InputError("Call audit(strategy, market, ...), or audit('run.yaml', data=..., overrides=...).")
    with importing:
        return audit_strategy(subject, market, terms, name, cuts, all_fits, jobs)
