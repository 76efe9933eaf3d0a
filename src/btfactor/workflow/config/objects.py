"""A strategy, a market and settings made in Python, in the place of a YAML configuration."""

import inspect
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from btfactor.api.settings import Settings
from btfactor.api.strategy import Strategy
from btfactor.compute.parallel import global_seed
from btfactor.data.market import Market
from btfactor.engine.backtest import backtest
from btfactor.errors import InputError, did_you_mean
from btfactor.parameters import Parameterised
from btfactor.results.result import Result
from btfactor.validation import validated
from btfactor.workflow.config.document import Overrides
from btfactor.workflow.config.load import Config, load_config


@dataclass(frozen=True, eq=False)
class Objects:
    """It answers as a `Config` does."""

    name: str
    strategy: Strategy
    settings: Settings
    _market: Market

    def market(self) -> Market:
        return self._market

    def importing(self) -> AbstractContextManager[None]:
        return nullcontext()

    def backtest(self) -> Result:
        return backtest(self.strategy, self._market, name=self.name, **vars(self.settings))

    def with_values(self, number: int, values: dict[str, Any]) -> "Objects":
        """The variant that has these values by dotted key."""
        try:
            with global_seed(values.get("seed", self.settings.seed)):
                parts = _changed({"strategy": self.strategy, **vars(self.settings)}, values)
        except Exception as error:  # a constructor is the user's, and may refuse a value in any way
            raise InputError(f"varying {', '.join(values)}: {error}") from error
        strategy = parts.pop("strategy")
        return Objects(f"{self.name}-{number}", strategy, Settings(**parts), self._market)


Setup = Config | Objects


def as_setup(
    subject: str | Path | Config | Strategy | None,
    market: Market | None,
    data: str | Path | None,
    overrides: Overrides | None,
    settings: Settings | Mapping[str, Any] | None,
) -> Setup:
    """What a call was given: a YAML file with `data` and `overrides`, or a strategy with the others."""
    if isinstance(subject, Strategy) and isinstance(market, Market) and data is None and not overrides:
        terms = Settings(**settings) if isinstance(settings, Mapping) else settings or Settings()
        return Objects(type(subject).__name__, subject, validated(Settings, terms, ("settings",)), market)
    if isinstance(subject, str | Path | Config) and market is None and settings is None:
        return load_config(subject, data, overrides)
    raise InputError(
        "Give a strategy with market= and any settings=, or else a YAML file with any data= and overrides=."
    )


def _changed(holder: Any, values: Mapping[str, Any]) -> Any:
    """`holder` made anew, with dotted keys set. They are set together, as some are only valid together."""
    parts = _parts(holder)
    inner: dict[str, dict[str, Any]] = {}
    for key, value in values.items():
        name, dot, rest = key.partition(".")
        if (dot or is_dataclass(holder)) and name not in parts:
            raise InputError(f"there is no '{name}'. {did_you_mean(name, parts)}")
        if dot:
            inner.setdefault(name, {})[rest] = value
        else:
            parts[name] = value.item() if isinstance(value, np.generic) else value
    parts |= {name: _changed(parts[name], own) for name, own in inner.items()}
    return parts if isinstance(holder, Mapping | None) else type(holder)(**parts)


def _parts(holder: Any) -> dict[str, Any]:
    """The arguments that would make `holder` again. Anything that they would lose is refused."""
    if isinstance(holder, Mapping | None):
        return dict(holder or {})
    if not isinstance(holder, Parameterised):
        if not is_dataclass(holder):
            raise InputError(f"{holder!r} has no keys inside it. Vary it whole.")
        return {field.name: getattr(holder, field.name) for field in fields(holder) if field.init}
    parts = holder.parameters
    arguments = inspect.signature(type(holder)).parameters.values()
    lost = {each.name for each in arguments if each.kind is not each.VAR_KEYWORD} - set(parts)
    if lost := lost or set(vars(holder)) - {*parts, *vars(type(holder)(**parts))}:
        raise InputError(
            f"a variant of {type(holder).__name__} would lose its '{min(lost)}'. Declare that as a "
            f"parameter, as in `{min(lost)}: float = 1`."
        )
    return parts
