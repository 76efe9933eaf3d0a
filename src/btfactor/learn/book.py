"""Book: the run's ledger as a differentiable function, from a model's weights to net returns."""

from __future__ import annotations

import copy
import dataclasses
import math
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from btfactor.api.settings import Settings
from btfactor.api.view import Scope, View, scope_of
from btfactor.data.benchmark import benchmark_returns
from btfactor.engine.account import open_ledger
from btfactor.errors import HistoryError, InputError
from btfactor.learn.training import as_tensor
from btfactor.ledger.checks import require_count, require_number
from btfactor.ledger.costs import Costs
from btfactor.ledger.futures import with_whole_contracts
from btfactor.ledger.ledger import NO_GRADIENT, Ledger
from btfactor.ledger.limits import Limits
from btfactor.ledger.varying import texts_of
from btfactor.words import day

# A standard deviation needs two returns, which lie between three decisions.
_FEWEST_DECISIONS = 3
_SUSPECT_MOVE = 0.5

Positions = np.ndarray | Tensor | None


def _cause_of_ruin(ledger: Ledger, bars: np.ndarray, targets: np.ndarray) -> str:
    """Names the largest loss on one asset and bar, going by the weights that were last filled."""
    market = ledger.market
    ruin = f"In training, the weights lose all the equity on {day(market.dates[ledger.last])}."
    earning = np.arange(bars[0] + ledger.delay + 1, ledger.last + 1)
    held = targets[np.searchsorted(bars + ledger.delay, earning) - 1]
    gains = np.nan_to_num(held * market.returns[earning])
    if gains.min(initial=0.0) < 0:
        row, column = np.unravel_index(gains.argmin(), gains.shape)
        move = market.returns[earning[row], column]
        if abs(move) >= _SUSPECT_MOVE:
            return (
                f"{ruin} {market.assets[column]} returns {move:+,.0%} on {day(market.dates[earning[row]])}, "
                f"at a weight of {held[row, column]:.1%}. If that is a bad print, correct it in the data; "
                "`btfactor check` lists others. If it is real, set a limits.position that can bear it."
            )
    return f"{ruin} Scale them to a smaller sum of absolute weights, or set limits.gross."


class _Equity(torch.autograd.Function):
    """The ledger's equity at each close. Its kernel runs on the CPU in float64, whatever the weights are."""

    @staticmethod
    def forward(context: Any, weights: Tensor, ledger: Ledger, bars: np.ndarray, columns: Any) -> Tensor:
        targets = weights.detach().numpy()
        if weights.shape[1] < len(ledger.market.assets):
            targets = np.zeros((len(bars), len(ledger.market.assets)))
            targets[:, columns] = weights.detach().numpy()
        if not np.isfinite(targets.sum()):
            row, column = np.argwhere(~np.isfinite(targets))[0]
            raise InputError(
                f"The weight of {ledger.market.assets[column]} on {day(ledger.market.dates[bars[row]])} is "
                f"{targets[row, column]}. Replace the model's missing inputs, as with x.nan_to_num(), and "
                "divide by no sum that can be 0."
            )
        context.traced = traced = ledger.traced(bars, targets)
        context.columns = columns
        context.save_for_backward(weights)
        if traced.ruined:
            raise InputError(_cause_of_ruin(traced, bars, targets))
        return torch.tensor(traced.equities)

    @staticmethod
    def backward(context: Any, *grad: Tensor) -> tuple[Tensor | None, ...]:
        _ = context.saved_tensors  # raises if the weights, which the ledger shares, were changed in place
        gradient = context.traced.gradient(grad[0].numpy())
        return torch.from_numpy(gradient[:, context.columns]), None, None, None


def _training_ledger(scope: Scope, first: int, last: int, costs: Costs, limits: Limits) -> Ledger:
    """A ledger under the run's other settings. The cache is told of all that it reads."""
    market = scope.feed.market
    names = ["delay", "fill", "stale_exit_return"]
    if costs.impact or costs.minimum_commission:
        names.append("capital")
    if limits.active is not None:
        scope.reads.series.add("benchmark weights")
    for limit in limits.factor_limits:
        scope.reads.series.update(["benchmark"] if limit.name is None else market.series.columns)
    if texts := list(texts_of(*vars(costs).values(), limits.daily_move)):
        names_read = [name for name in (*market.series, "benchmark") if any(name in text for text in texts)]
        scope.reads.series.update(names_read)
    given = {name: scope.setting(name) for name in names}
    settings = Settings(
        start=market.dates[first], end=market.dates[last], costs=costs, limits=limits, **given
    )
    return open_ledger(market, settings, measured=False)


class Book:
    """Turns any model's weights into net returns, over the decisions of a fit's training window.

    Weights are a tensor of decisions x assets, along `bars` and `view.assets`, in fractions of equity. They
    are traded by the run's own ledger, with its schedule, delay, costs and limits, and gradients pass back
    through all of that. Limits without a gradient are not applied: `left_out` and the tear sheet name them.

    costs, limits: train under these, in place of the run's. `bf.Costs()` is free trading.
    """

    bars: np.ndarray
    """The bar of each decision, as `view.bar` counts. The last one's fill is no later than the fit."""
    rows: slice
    """Where these decisions lie among those of the whole book, for a part of one."""
    left_out: dict[str, Any]
    """The limits that the run applies and this book does not, with their values."""

    def __init__(
        self,
        view: View,
        *,
        costs: Costs | Mapping[str, Any] | None = None,
        limits: Limits | Mapping[str, Any] | None = None,
    ) -> None:
        costs = view.costs if costs is None else Settings(costs=costs).costs  # type: ignore[arg-type]
        limits = view.limits if limits is None else Settings(limits=limits).limits  # type: ignore[arg-type]
        limits = with_whole_contracts(limits, scope_of(view).feed.market)
        self.left_out = {f"limits.{name}": value for name in NO_GRADIENT if (value := getattr(limits, name))}
        if self.left_out:
            shown = {name: str(value) for name, value in self.left_out.items()}
            view.record("In the ledger but not in the training loss", shown)
        unset: dict[str, Any] = dict.fromkeys(NO_GRADIENT) | {"whole_contracts": False}
        limits = dataclasses.replace(limits, **unset)

        # A bar's interest is for the time since the bar before, so an account can open on a bar without any.
        uncovered = np.flatnonzero(np.isnan(view.risk_free(view.bar + 1)))
        bars = view.decision_bars
        bars = bars[(bars >= max([view.bar - view.train, *uncovered[-1:]])) & (bars + view.delay <= view.bar)]
        _require_decisions(len(bars), "The training window")
        self._scope = scope_of(view)
        self._ledger = _training_ledger(self._scope, bars[0], view.bar, costs, limits)
        self._assets = len(view.assets)
        self._warm_up = 0
        self.bars = bars[bars + view.delay >= self._ledger.coefficients.inputs.ready]
        self._whole = len(self.bars)
        self.rows = slice(0, self._whole)
        _require_decisions(len(self.bars), "The part of the training window in which costs can be estimated")

    def __len__(self) -> int:
        return len(self.bars)

    def __repr__(self) -> str:
        dates = self._ledger.market.dates[self.bars]
        return f"Book({len(self)} decisions, {day(dates[0])} to {day(dates[-1])}, {self._assets} assets)"

    def __getitem__(self, rows: slice) -> Book:
        """The book of some consecutive decisions. It opens in cash."""
        if not isinstance(rows, slice) or rows.step not in (None, 1):
            raise InputError(
                f"A book takes a slice of consecutive decisions, as in book[100:], not {rows!r}."
            )
        start, stop, _ = rows.indices(len(self))
        _require_decisions(max(stop - start, 0), "This part of the training window")
        part = copy.copy(self)
        part.bars = self.bars[start:stop]
        part.rows = slice(self.rows.start + start, self.rows.start + stop)
        part._warm_up = max(self._warm_up - start, 0)
        return part

    def _warmed(self, start: int, stop: int, warm_up: int | None) -> Book:
        """Decisions `start:stop`, after as many of the `warm_up` before them as there are."""
        if warm_up is None:
            limits = self._ledger.limits
            # An account that opens in cash needs this many capped trades to build its book.
            warm_up = math.ceil((limits.gross or 1) / limits.turnover) if limits.turnover else 0
        require_count(warm_up, "warm_up", 0)
        part = self[max(start - warm_up, 0) : stop]
        part._warm_up = min(warm_up, start)
        _require_decisions(len(part) - part._warm_up, "This part of the training window")
        return part

    def split(self, share: float = 0.2, warm_up: int | None = None) -> tuple[Book, Book]:
        """A book to train on, and the last `share` of the decisions to validate on.

        It is purged: every training return was known at the first validation decision.
        """
        if not 0 < share < 1:
            raise InputError(
                f"The validation share is {share}. Give a fraction between 0 and 1, such as 0.2."
            )
        start = min(round(len(self) * (1 - share)), len(self) - 1)
        known = int(np.searchsorted(self.bars + self._ledger.delay, self.bars[start], side="right"))
        return self[:known], self._warmed(start, len(self), warm_up)

    def batch(self, *inputs: np.ndarray | Tensor) -> tuple[Any, ...]:
        """This book with its rows of `inputs`, which have a row for each of its bars, or the whole book's."""
        for each in inputs:
            if len(each) not in (len(self), self._whole):
                raise InputError(
                    f"An input has {len(each)} rows, and the book {len(self)} decisions. Give a row for each "
                    "of its bars, as view.panel(..., bars=book.bars) does."
                )
        return self, *(as_tensor(each if len(each) == len(self) else each[self.rows]) for each in inputs)

    def parts(self, size: int = 125, warm_up: int | None = None) -> list[Book]:
        """Stretches of about `size` decisions. Each bar's return is in exactly one.

        Each opens in cash and first trades `warm_up` earlier decisions, whose returns do not count. By
        default that is as many as a turnover limit needs to build the book.
        """
        require_count(size, "The batch size", 2)
        holdings = len(self) - 1 - self._warm_up
        count = max(min(round(holdings / size), holdings // 2), 1)
        edges = np.linspace(self._warm_up, len(self) - 1, count + 1).round().astype(int).tolist()
        return [self._warmed(start, last + 1, warm_up) for start, last in pairwise(edges)]

    def batches(
        self, *inputs: np.ndarray | Tensor, size: int = 125, warm_up: int | None = None
    ) -> list[tuple[Any, ...]]:
        """The `batch` of each of the `parts`, for `train`."""
        _, *own = self.batch(*inputs)
        batches = []
        for part in self.parts(size, warm_up):
            first = part.rows.start - self.rows.start
            batches.append((part, *(each[first : first + len(part)] for each in own)))
        return batches

    @property
    def _counted(self) -> slice:
        delay = self._ledger.delay
        return slice(self.bars[self._warm_up] + delay + 1, self.bars[-1] + delay + 1)

    @property
    def dates(self) -> pd.DatetimeIndex:
        """Of the `returns`: the bars after the first decision's fill, up to the last one's."""
        return self._ledger.market.dates[self._counted]

    def returns(self, weights: Tensor, assets: Positions = None) -> Tensor:
        """The net decimal return on each of `dates`. The cost of the first fill comes before.

        It is on the weights' device, in float64. MPS has no such type, and gets float32.
        Here and in the ratios, `assets` lets weights leave out names that are not held: it has the
        increasing position in `view.assets` of each of their columns.
        """
        columns = np.arange(self._assets) if assets is None else torch.as_tensor(assets).cpu().numpy()
        if columns.dtype.kind != "i" or (np.diff(columns, prepend=-1, append=self._assets) <= 0).any():
            raise InputError(f"`assets` must be increasing positions from 0 to {self._assets - 1}.")
        if not torch.is_tensor(weights) or weights.shape != (len(self), len(columns)):
            raise InputError(
                f"The weights are a {type(weights).__name__} of shape {tuple(np.shape(weights))}. Give a "
                f"tensor of {len(self)} decisions x {len(columns)} assets."
            )
        chosen = slice(self._assets) if assets is None else columns
        equity = _Equity.apply(weights.cpu().double(), self._ledger, self.bars, chosen)
        equity = equity[self._counted.start - 1 - self.bars[0] :]
        returns = equity[1:] / equity[:-1] - 1
        return (returns.float() if weights.is_mps else returns).to(weights.device)

    def excess_returns(self, weights: Tensor, assets: Positions = None) -> Tensor:
        """`returns` less the risk-free rate."""
        return _less(self.returns(weights, assets), self._ledger.quotes.risk_free[self._counted])

    def sharpe(self, weights: Tensor, assets: Positions = None) -> Tensor:
        """The annualised net Sharpe ratio. Its negative is a loss."""
        return self._ratio(self.excess_returns(weights, assets))

    def information_ratio(self, weights: Tensor, assets: Positions = None) -> Tensor:
        """The annualised mean of the net return less the benchmark's, over its standard deviation."""
        self._scope.reads.series.add("benchmark")
        benchmark = benchmark_returns(self._ledger.market, self._ledger.stale_exit_return)[self._counted]
        if (missing := np.isnan(benchmark)).any():
            raise InputError(
                f"The information ratio needs the benchmark's return on {day(self.dates[missing][-1])}. Give "
                "the data a benchmark that covers the training window; equal_weight will do."
            )
        return self._ratio(_less(self.returns(weights, assets), benchmark))

    def mean_variance(
        self, weights: Tensor, assets: Positions = None, *, risk_aversion: float = 1.0
    ) -> Tensor:
        """The mean net excess return less `risk_aversion` times its variance, both per year."""
        require_number(risk_aversion, "risk_aversion")
        excess = self.excess_returns(weights, assets)
        return (excess.mean() - risk_aversion * excess.var()) * self._bars_per_year

    @property
    def _bars_per_year(self) -> int:
        return self._ledger.market.clock.bars_per_year

    def _ratio(self, returns: Tensor) -> Tensor:
        # A book that stays in cash has only rounding for returns, and must get a ratio of about 0.
        return returns.mean() / (returns.var() + 1e-20).sqrt() * math.sqrt(self._bars_per_year)


def _less(returns: Tensor, rates: np.ndarray) -> Tensor:
    return returns - torch.tensor(rates, dtype=returns.dtype).to(returns.device)


def _require_decisions(count: int, place: str) -> None:
    if count < _FEWEST_DECISIONS:
        raise HistoryError(f"{place} has {count} decisions that were filled, and needs {_FEWEST_DECISIONS}.")
