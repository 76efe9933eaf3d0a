"""Strategy: what users subclass."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeAlias

import pandas as pd

from btfactor.api.answers import ByAsset, Weights
from btfactor.api.feature import Feature
from btfactor.api.history import History
from btfactor.api.internals import record_forecast
from btfactor.api.portfolio import Portfolio, built_in_rule
from btfactor.api.probe import Probe
from btfactor.api.view import View
from btfactor.errors import InputError
from btfactor.parameters import Parameterised
from btfactor.results.diagnostics import Diagnostic

Summary: TypeAlias = Mapping[str, Any] | Sequence[Diagnostic]
"""What `Strategy.summarize` returns: tables by title, or a list of `bf.Diagnostic`."""

ASSIGNED = "_assigned_in_fit"


class Strategy(Parameterised):
    """Says what to hold, knowing only the past. Write `decide`, or else `forecast`.

    A strategy that forecasts has the parameter `portfolio`, the rule that turns its scores into weights.
    A rule that needs no scores, such as `bf.RiskParity`, needs neither method.
    With `warm_start` true, each fit starts from the one before it instead of from a fresh copy.
    Fits are kept between runs if the class itself says `cached = True`. That promises that they depend only
    on the view, the parameters, the source files, and the files and folders listed in `depends_on`.
    """

    warm_start = False
    fit_jobs: ClassVar[int | None] = None
    """The processes for its fits, unless the run gives `jobs`. Give 1 if a fit uses all cores itself."""
    portfolio_parameters: ClassVar[tuple[str, ...]] = ()
    """Those that `default_portfolio` only hands to its rule, under the same names. No fit depends on them."""

    def __init_subclass__(cls, **options: Any) -> None:
        has_rule = cls.decide is Strategy.decide and (
            cls.forecast is not Strategy.forecast or cls.default_portfolio is not Strategy.default_portfolio
        )
        if has_rule and "portfolio" not in cls.parameter_names():
            cls.__annotations__ = {**inspect.get_annotations(cls), "portfolio": Portfolio | None}
            cls.portfolio = inspect.getattr_static(cls, "portfolio", None)  # type: ignore[attr-defined]
        if has_rule or isinstance(getattr(cls, "portfolio", None), Portfolio):
            cls._unkeyed = tuple(dict.fromkeys([*cls._unkeyed, "portfolio", *cls.portfolio_parameters]))
        super().__init_subclass__(**options)

    if not TYPE_CHECKING:  # or type checkers would accept any attribute

        def __setattr__(self, name, value):
            # A fit that resets an attribute to its first value leaves no other trace of having done so.
            if ASSIGNED in self.__dict__:
                self.__dict__[ASSIGNED].add(name)
            super().__setattr__(name, value)

    def decide(self, view: View) -> Weights:
        """Fractions of equity: an array along `view.assets`, a Series or dict by asset, or `bf.adjust(...)`.

        None holds the book. Unless it is overridden, this hands `forecast` to the `portfolio` rule.
        """
        rule = vars(self).get("portfolio")
        if isinstance(rule, Portfolio) and type(self).forecast is Strategy.forecast:
            return rule(view)
        scores = self.forecast(view)
        if scores is None:
            return None
        if not callable(rule):
            rule = self._rule()
        records_itself = type(rule).__call__ is Portfolio.__call__
        return rule(view, scores if records_itself else record_forecast(view, scores))

    def forecast(self, view: View) -> ByAsset | None:
        """A score for each asset, higher for better. NaN or a name left out has none, and None holds."""
        raise NotImplementedError(f"{type(self).__name__} needs a decide or a forecast method.")

    def default_portfolio(self) -> Portfolio:
        """The rule of a strategy that forecasts and is given none: long and short a tenth of the names."""
        return built_in_rule("quantiles")()

    def watch(self, view: View) -> Weights:
        """Called on every bar between decisions. It answers as `decide` does, but None does nothing."""
        return None

    def signals(self, history: History) -> Mapping[str, pd.DataFrame]:
        """Dates x assets fields from whole-history pandas code. Every run checks them for look-ahead."""
        return {}

    def features(self) -> Sequence[Feature]:
        """Windowed features, whose outputs become fields."""
        return ()

    def fit(self, view: View) -> None:
        """Learn from a view that ends on the fit date, and keep the model in attributes of `self`.

        It runs on a copy, maybe in another process. The attributes that it sets reach `decide`.
        """

    def probe(self, view: View) -> Probe | None:
        """The model and its inputs on this date, for `result.tables["importance"]`.

        A backtest calls it on some decisions, on a copy that has what `fit` set and no account.
        """
        return None

    def summarize(self, view: View, records: Mapping[str, pd.DataFrame]) -> Summary:
        """Tables for the tear sheet, from the last bar's view and all that `view.record` kept.

        A table takes the place of the record that has its title.
        """
        return {}

    @property
    def learns(self) -> bool:
        return type(self).fit is not Strategy.fit

    def fresh(self) -> Self:
        """A copy that shares no state, with its portfolio rule ready to be called."""
        other = super().fresh()
        if "portfolio" in self._unkeyed:
            vars(other)["portfolio"] = other._rule()
        return other

    def _own_rule(self) -> Portfolio:
        declared = getattr(type(self), "portfolio", None)
        return declared if isinstance(declared, Portfolio) else self.default_portfolio()

    def _rule(self) -> Any:
        rule = given = inspect.getattr_static(self, "portfolio", None)
        if not callable(given):
            rule = self._own_rule().changed(given) if given else self._own_rule().fresh()
        if isinstance(rule, Portfolio):
            rule.check()
        for name in self.portfolio_parameters:
            value = getattr(self, name)
            if value not in (getattr(type(self), name), getattr(rule, name, None)):
                raise InputError(
                    f"{name} is {value!r}, and {type(self).__name__}'s portfolio is {rule!r}, which would "
                    f"ignore that. Leave {name} out, or give the portfolio only the keys that it changes."
                )
        return rule
