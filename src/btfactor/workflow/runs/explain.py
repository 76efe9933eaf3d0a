"""One decision of a saved run: what was known, what was asked for, what bound it and what it cost."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from btfactor.api import memory
from btfactor.api.internals import fields_read, varying_terms
from btfactor.api.portfolio import Portfolio
from btfactor.api.settings import Date, settings_among
from btfactor.api.strategy import Strategy
from btfactor.api.view import View
from btfactor.blocks import notebook_html
from btfactor.compute.blame import blamed
from btfactor.data.clock import as_date
from btfactor.data.market import Market
from btfactor.data.panels import as_names
from btfactor.engine.loop import Course, loop_until
from btfactor.errors import BtfactorError, InputError
from btfactor.ledger.kernels.codes import EXIT_KINDS
from btfactor.portfolio.risk.model import RISK_FIELDS, RiskModel
from btfactor.portfolio.tails import Ranked, ranked_scores
from btfactor.report.excerpts import MOST_ROWS, bridge_table, events_table, excerpt, first_rows, largest_first
from btfactor.results.result import Result
from btfactor.words import counted
from btfactor.workflow.config.classes import Classes
from btfactor.workflow.config.document import Document
from btfactor.workflow.config.load import Config, load_config
from btfactor.workflow.config.objects import Setup, as_setup
from btfactor.workflow.runs.folders import peek

# Shown whether or not the strategy reads them, since the ledger may.
_MARKET_FIELDS = (
    "universe", "return", "close", "traded_value", "volume", "half_spread", "borrow_bps_per_year", "shortable"
)  # fmt: skip
_FILL_COLUMNS = (
    "contract",
    "amount",
    "shares",
    "price",
    "currency",
    "commission",
    "spread",
    "tax",
    "impact",
    "cost",
)


@dataclass(frozen=True, eq=False)
class Explanation:
    """The decision in force on a date.

    A rebalance's holding period runs from its fill to the next rebalance's, with the adjustments between
    them. An adjustment's ends at the next decision's fill.

    - `kind`: "rebalance", or "adjustment" for one that left some names alone. Their `requested` is NaN.
    - `decided`, `filled`, `until`: its date, its fill's (None if the run ended first) and the period's last.
    - `assets`: by asset, the weights `held` at the decision's close before its fill, `requested` and
      `achieved`, and the holding period's `traded`, `cost` and `profit` in currency. A hedge is not
      `requested`, and its `achieved` is its weight at the close of the fill's bar.
    - `known`: by asset, the fields that the strategy and the ledger read, as of the decision.
    - `signals`: by asset, the latest scores and their ranks, what the rule says, and what was recorded.
    - `fills`, `events`: the holding period's, a row each. Amounts and costs are currency.
    - `bridge`: the sum of the holding period's decimal returns, step by step from paper to net.
    - `notes`: what could not be shown and why, and what else falls in the holding period.
    """

    decided: pd.Timestamp
    filled: pd.Timestamp | None
    until: pd.Timestamp
    assets: pd.DataFrame
    known: pd.DataFrame
    signals: pd.DataFrame
    fills: pd.DataFrame
    events: pd.DataFrame
    bridge: pd.Series
    notes: list[str]
    kind: str = "rebalance"

    @property
    def summary(self) -> str:
        """When it was decided and filled, and what it cost and earned, in words."""
        verb = "Adjusted" if self.kind == "adjustment" else "Decided"
        outcome = "The run ends before its fill."
        if self.filled is not None:
            outcome = (
                f"Due on {self.filled:%Y-%m-%d} and held to {self.until:%Y-%m-%d}: "
                f"{counted(len(self.fills), 'fill')} cost {self.fills['cost'].sum():,.2f}, and the book "
                f"earned {self.assets['profit'].sum():,.2f} before costs and interest."
            )
        return f"{verb} at the close of {self.decided:%Y-%m-%d}. {outcome}"

    def _repr_html_(self) -> str:
        book = largest_first(self.assets[self.assets.fillna(0).any(axis=1)], "profit").rename_axis("asset")
        shown = book.index[:MOST_ROWS]
        facts = {"Their signals": self.signals, "What was known of them": self.known}
        tables = [
            excerpt("Positions, the largest profit or loss first", book.reset_index(), "assets"),
            *(
                first_rows(title, table.reindex(shown).reset_index())
                for title, table in facts.items()
                if not table.empty
            ),
            excerpt("Fills, the largest first", largest_first(self.fills, "amount"), "fills"),
            events_table(self.events),
            bridge_table(self.bridge),
        ]
        return notebook_html([self.summary, *self.notes, *tables])


@dataclass(eq=False)
class _Witness:
    """What lay behind one decision: the fields that the strategies read, and the scores that they ranked."""

    market_fields: Collection[str] = ()
    known: dict[str, pd.Series] = field(default_factory=dict)
    signals: dict[str, pd.Series] = field(default_factory=dict)
    has_scores: bool = False

    def add(self, strategy: Strategy, view: View, answer: Any, sorted_scores: Ranked) -> None:
        """`strategy` has just given `answer` on `view`."""
        owner = type(strategy).__name__
        calls = memory.calls(view)
        bar, latest = memory.last_calls(view)
        date = view.dates[bar]
        scores = [pd.Series(values, view.assets[: len(values)]) for _, values in latest]
        if not calls and answer is not None and (ranked := list(_by_asset(sorted_scores, view.assets))):
            date = view.date
            scores = ranked
        for each in scores:
            self.add_scores(owner, each, None if date == view.date else date)
        for rule, _ in calls:
            with blamed(f"{type(rule).__name__}.explain", view.date):
                for name, column in pd.DataFrame(rule.explain(view)).items():
                    self._add_signal(f"{owner}: {name}", column)
        for setting, values in varying_terms(view).items():
            self.known[setting] = pd.Series(values, view.assets)
        internal = _risk_fields([strategy, *(rule for rule, _ in calls)])
        read = [name for name in fields_read(view) if name not in internal]
        for name in (*(name for name in _MARKET_FIELDS if name in view.fields), *read):
            values = view.latest(name)
            if name in self.market_fields:
                self.known[name] = pd.Series(values, view.assets)
            elif values.ndim == 1:
                self._add_signal(f"{owner}: {name}", pd.Series(values, view.assets))

    def add_scores(self, owner: str, scores: pd.Series, earlier: pd.Timestamp | None) -> None:
        """`earlier` is their date, if that is before the decision."""
        self.has_scores = True
        self._add_signal(f"{owner}: score" + (f" on {earlier:%Y-%m-%d}" if earlier else ""), scores)
        self._add_signal(f"{owner}: rank of {scores.count()}", scores.rank(ascending=False))

    def _add_signal(self, name: str, values: pd.Series) -> None:
        while name in self.signals:
            name += "'"
        self.signals[name] = values


def _risk_fields(owners: Iterable[object]) -> set[str]:
    """The fields in which their risk models keep their estimates, which mean nothing to a reader."""
    features = [
        each for owner in owners if isinstance(owner, Strategy | Portfolio) for each in owner.features()
    ]
    return {each.prefix + name for each in features if isinstance(each, RiskModel) for name in RISK_FIELDS}


def _by_asset(ranked: Ranked, assets: pd.Index) -> Iterator[pd.Series]:
    """Without the scores of other things, such as sectors."""
    for scores, names in ranked:
        if names is None and len(scores) == len(assets):
            yield pd.Series(scores, assets)
        elif names is not None and names.is_unique and as_names(names).isin(assets).any():
            yield pd.Series(scores, as_names(names))


def _saved_config(run: str | Path | Result, result: Result, data: str | Path | None) -> Config:
    if "inputs" not in result.about:
        raise InputError("the run was made in Python. Give bf.explain its strategy= and market=.")
    if not isinstance(run, Result):
        return load_config(run, data)
    values = result.about["inputs"]["configuration"] | ({"data_folder": str(data)} if data else {})
    classes = Classes(Path.cwd(), result.provenance.source)
    return Config(Document(values, {(): result.name}), Path.cwd() / "config.yaml", classes)


def _witnessed(config: Setup, result: Result, decided: pd.Timestamp) -> _Witness:
    """Make the decision again. It is refused if it comes out otherwise."""
    market = config.market()
    settings = config.settings.on(market.clock)
    bar = market.clock.bar_on_or_before(decided)
    witness = _Witness(market.fields)
    ranked: Ranked = []
    token = ranked_scores.set(ranked)
    try:
        with config.importing():
            loop = loop_until(config.strategy, market, settings, Course(bar))
            for each in loop.strategies:
                each.advance(bar - 1)
                ranked.clear()
                each.advance(bar)
                if (turn := each.trader.last_turn) and turn[0].bar == bar:
                    witness.add(each.strategy, *turn, ranked)
            loop.advance(bar)
    finally:
        ranked_scores.reset(token)
    made = loop.ledger.decisions
    again = pd.Series(made.targets[made.bars == bar].sum(axis=0), market.assets)
    saved = result.requested.loc[decided]
    same = np.allclose(again.reindex(saved.index, fill_value=0.0), saved, 1e-6, 1e-9, equal_nan=True)
    if not same or (again.drop(saved.index, errors="ignore").abs() > 1e-9).any():
        raise InputError("the decision now comes out otherwise, so its data or code has changed.")
    return witness


def _bars(result: Result, date: Any) -> tuple[int, int, int]:
    """The rows of the decision in force on `date`, of its fill, and of the fill that ends its period."""
    day = as_date(date, "--date")
    dates = result.equity.index
    decisions = dates.get_indexer(result.requested.index)
    delay = result.about["delay"]
    row = int(result.requested.index.searchsorted(day, side="right")) - 1
    if not len(decisions):
        raise InputError("The strategy gave no weights in this run, so there is no decision to explain.")
    if row < 0 or day > dates[-1]:
        raise InputError(
            f"--date {date}: the run decides from {dates[decisions[0]]:%Y-%m-%d} and ends on "
            f"{dates[-1]:%Y-%m-%d}. Choose a date between them."
        )
    partial = result.requested.isna().any(axis=1).to_numpy()[row:]
    later = decisions[row + 1 :][partial[0] | ~partial[1:]]
    following = later[0] + delay if len(later) else len(dates)
    return decisions[row], decisions[row] + delay, following


def _during(table: pd.DataFrame, dates: pd.DatetimeIndex) -> pd.DataFrame:
    return table[table["date"].isin(dates)]


def _held(result: Result, decided: int) -> pd.Series:
    """Weights at the close of a row, before any fill of the decision made there."""
    date = result.equity.index[decided]
    own = _during(result.trades, pd.DatetimeIndex([] if result.about["delay"] else [date]))
    own = own.groupby("asset")[["amount", "cost"]].sum()
    positions = (result.weights.loc[date] * result.equity[date]).sub(own["amount"], fill_value=0.0)
    return (positions / (result.equity[date] + own["cost"].sum())).round(12)


def explain(
    run: str | Path | Result,
    date: Date,
    *,
    strategy: Strategy | None = None,
    market: Market | None = None,
    data: str | Path | None = None,
    rerun: bool = True,
) -> Explanation:
    """Explain the last decision on or before `date`, in a result or a run folder.

    With `rerun`, the strategy's code is run up to that decision, to show the fields and scores behind it.
    A run made in Python needs its `strategy` and `market` for that. One from YAML uses the code that was
    saved with it, and data paths that start from the folder `data` if that is given.
    """
    result = run if isinstance(run, Result) else peek(run)
    given = None
    if strategy is not None or market is not None:
        given = as_setup(strategy, market, data, None, settings_among(result.config))
    dates = result.equity.index
    first, fill, following = _bars(result, date)
    decided = dates[first]
    trading = dates[fill:following]
    earning = dates[fill + 1 : following + 1]
    if result.about["fill"] == "open":
        earning = trading
    fills = _during(result.trades, trading)
    by_asset = fills.groupby("asset")[["amount", "cost"]].sum()
    assets = pd.DataFrame(
        {
            "held": _held(result, first),
            "requested": result.requested.loc[decided],
            "achieved": result.achieved.reindex([decided]).iloc[0],
            "traded": by_asset["amount"],
            "cost": by_asset["cost"],
            "profit": result.tables["profit"].loc[earning].sum(),
        }
    ).fillna({"traded": 0.0, "cost": 0.0})
    # The strategy does not ask for the hedges, and `result.achieved` is its book alone.
    hedges = assets.index.intersection(list(result.tables.get("hedge_returns", ())))
    assets.loc[hedges, "requested"] = assets.loc[hedges, "requested"].replace(0.0, np.nan)
    if len(trading):
        assets.loc[hedges, "achieved"] = result.weights.loc[trading[0]].reindex(hedges)

    witness = _Witness()
    notes = []
    try:
        if rerun:
            witness = _witnessed(given or _saved_config(run, result, data), result, decided)
    except (BtfactorError, OSError) as error:
        notes.append(f"Fields and scores are not shown: {error}")
    if not witness.has_scores and "forecast" in result.tables:
        for day, scores in result.tables["forecast"].loc[:decided].tail(1).iterrows():
            owner = result.config["strategy"]["class"]
            witness.add_scores(owner, scores, None if day == decided else pd.Timestamp(str(day)))
    due = dates[first + 1 : max(following - result.about["delay"], 0)]
    if count := result.requested.index.isin(due).sum():
        notes.append(f"The holding period includes {count:,} later adjustment(s). Each has its own date.")
    flows = result.tables["bars"].get("flow", pd.Series(dtype=float)).iloc[first:following]
    if flows.any():
        notes.append(f"The fills include those for money paid in or out, {flows.sum():+,.2f} in all.")
    for record in result.diagnostics:
        if record.kind == "panel" and decided in record.table.index:
            witness.signals[record.title] = record.table.loc[[decided]].iloc[-1]
    exits = result.events["kind"].isin(EXIT_KINDS)
    events = pd.concat([_during(result.events[~exits], trading), _during(result.events[exits], earning)])
    return Explanation(
        decided=decided,
        filled=trading[0] if len(trading) else None,
        until=earning[-1] if len(earning) else dates[-1],
        assets=assets,
        known=pd.DataFrame(witness.known).reindex(assets.index),
        signals=pd.DataFrame(witness.signals).reindex(assets.index),
        fills=fills[["date", "asset", *(name for name in _FILL_COLUMNS if name in fills)]],
        events=events.sort_index(),
        bridge=result.tables["bridge_returns"].reindex(earning).sum(),
        notes=notes,
        kind="adjustment" if result.requested.loc[decided].isna().any() else "rebalance",
    )
