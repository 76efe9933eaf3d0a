"""A market's health: coverage, signs of survivorship and suspect dates, besides the faults in its quotes."""

from collections.abc import Iterator
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from btfactor.data.assembly.records import listed_names, membership
from btfactor.data.currencies import GLOBAL_FIELDS
from btfactor.data.health import quotes
from btfactor.data.market import Market
from btfactor.data.notes import Gravity, Note, Place
from btfactor.data.panels import first_bars, last_bars
from btfactor.words import counted, day

# Fewer assets than this are a chosen basket, whose survival says little.
_CROWD = 20
_QUICKEST_REPORT_DAYS = 7
_SIZES = ("total_assets", "shares")
# Examining a market takes longer than trading it, and many runs share one.
_FLAWS = WeakKeyDictionary[Market, tuple[str, ...]]()


def flaws(market: Market) -> tuple[str, ...]:
    """The findings of `btfactor check` that bear on a run, unless the market's notes have them."""
    if market not in _FLAWS:
        findings = () if market.examined or market.synthetic else Health(market).findings()
        _FLAWS[market] = tuple(finding for finding in findings if finding.bears_on_run)
    return _FLAWS[market]


class Health:
    """The findings on one market."""

    def __init__(self, market: Market) -> None:
        self.market = market
        listed = market.listed
        # A holiday takes nothing from the coverage.
        self.resting = market.on_holiday & market.member
        self.priced = market.quoted & market.member | self.resting
        self.first = first_bars(market.quoted)
        self.last = last_bars(market.quoted)
        if listed is None:
            bars = np.arange(len(market.dates))[:, None]
            self.names = market.assets
            self.members = (bars >= self.first) & (bars <= self.last) & market.member
        else:
            self.names = listed_names(listed)
            self.members = membership(listed, market.clock, self.names, "universe")

    def findings(self) -> list[Note]:
        market = self.market
        found = [*self._unpriced(), *quotes.gaps(market), *quotes.stale(market), *quotes.currencies(market)]
        if (market.funded | market.is_future).any():
            found += [*self._endings(), *self._survivors_only(), *quotes.jumps(market)]
            found += [*quotes.twins(market), *quotes.dividends(market), *quotes.caps(market)]
        return [*found, *self._spans(), *self._accounts()]

    def coverage(self) -> pd.DataFrame:
        """By year: the average number of members, and the share of their bars that has each kind of data."""
        market = self.market
        masks = {"quoted": self.priced, "tradable": market.member & market.tradable | self.resting}
        masks |= {name: mask & self.priced for name, mask in self._optional_data()}
        counts = self._by_year(members=self.members, **masks)
        shares = counts.drop(columns="members").div(counts["members"], axis=0)
        return pd.concat([counts["members"], shares], axis=1)[counts["members"] > 0]

    def _by_year(self, /, **masks: np.ndarray) -> pd.DataFrame:
        counts = pd.DataFrame({name: np.count_nonzero(mask, axis=1) for name, mask in masks.items()})
        return counts.groupby(self.market.dates.year.rename("year")).mean()

    def _optional_data(self) -> Iterator[tuple[str, np.ndarray]]:
        """Where each field, and fundamentals as a whole, has a value."""
        market = self.market
        for name, panel in market.panels.items():
            if name not in GLOBAL_FIELDS:
                yield name, self._through_holidays(pd.notna(panel))
        if market.fundamentals is not None:
            published = market.fundamentals.table.groupby("asset")["available_at"]
            first = published.min().reindex(market.assets)
            last = published.max().reindex(market.assets)
            dates = market.dates.to_numpy()[:, None]
            life = pd.DateOffset(months=market.fundamentals.max_age_months)
            yield "fundamentals", (dates >= first.to_numpy()) & (dates <= (last + life).to_numpy())

    def _through_holidays(self, mask: np.ndarray) -> np.ndarray:
        """`mask`, in which a holiday is as the session before it was."""
        for bar in np.flatnonzero(self.resting.any(axis=1)):
            mask[bar] |= mask[bar - 1] & self.resting[bar]
        return mask

    def _unpriced(self) -> Iterator[Note]:
        if self.market.listed is None:
            return
        market = self.market
        counts = self._by_year(members=self.members, quoted=self.priced).query("members > 0")
        shares = counts["quoted"] / counts["members"]
        bars = self.members.sum(axis=0)
        absent = (bars > 0) & ~self.names.isin(market.assets[self.priced.any(axis=0)])
        if absent.any() or shares.min() < 0.99:
            order = np.flatnonzero(absent)[np.argsort(-bars[absent], kind="stable")]
            text = (
                f"Prices cover from {shares.min():.0%} of members in {shares.idxmin()} to {shares.max():.0%} "
                f"in {shares.idxmax()}, and are absent for {counted(absent.sum(), 'member')}, which no run "
                "can hold."
            )
            thin = shares.index[shares < 0.99]
            places = [Place("", None, pd.Timestamp(year, 1, 1), pd.Timestamp(year, 12, 31)) for year in thin]
            absences = market.dates[self.members[:, absent].any(axis=1)]
            places += [Place("", None, absences[0], absences[-1])] if len(absences) else []
            brief = "Some members have no prices, and cannot be held"
            cases = list(self.names[order])
            yield Note(
                text, "members without prices", cases, brief=brief, gravity=Gravity.BIAS, places=places
            )
        last = last_bars(self.members)
        left = (last >= 0) & (last < last.max())
        if left.sum() >= _CROWD:
            opening = self.members.any(axis=1).argmax()
            first_exit = last[left].min()
            expected = left.sum() * (first_exit - opening) / (last.max() - first_exit)
            if expected >= 10:
                text = (
                    f"No member leaves before {day(market.dates[first_exit])}, where later turnover suggests "
                    f"about {expected:.0f} would. The list seems to lack them, so earlier results show "
                    "survivors."
                )
                yield _survivors_until(market.dates[first_exit], text, [])
        lost = pd.Series(absent[left]).groupby(market.dates.year[last[left]]).agg(["sum", "size"])
        if len(years := lost[(lost["size"] >= 5) & (lost["sum"] > 0.5 * lost["size"])]):
            cases = [f"{missing} of {size} in {year}" for year, (missing, size) in years.iterrows()]
            text = (
                "Most members that left in some years have no prices, so results up to then show survivors."
            )
            yield _survivors_until(pd.Timestamp(years.index.max(), 12, 31), text, cases)

    def _endings(self) -> Iterator[Note]:
        market = self.market
        entered = self.priced.any(axis=0)
        years = len(market.dates) / market.clock.bars_per_year
        stopped = entered & (self.last < len(market.dates) - 1 - market.clock.bars_per_year // 12)
        declared = pd.Series(dtype=float) if market.delistings is None else market.delistings["return"]
        if entered.sum() >= _CROWD and years >= 3 and not stopped.any() and declared.empty:
            text = (
                f"All {entered.sum():,} assets are still quoted after {years:.0f} years. If they were chosen "
                "at the end, the failures are missing and results are too good."
            )
            brief = "No asset ever stops: if they were chosen at the end, results are too good"
            yield Note(text, "survivorship", brief=brief, gravity=Gravity.BIAS)
        unknown = stopped & ~market.assets.isin(declared.index)
        unknown |= market.assets.isin(declared.index[declared.isna()])
        if unknown.any():
            endings = zip(market.assets[unknown], market.dates[self.last[unknown]], strict=True)
            places = [Place(f"{asset} on {day(date)}", asset, date, date) for asset, date in endings]
            text = (
                f"Quotes stop early with no delisting return for {counted(len(places), 'asset')}. Either the "
                "source stopped, or it was a delisting, whose loss is then missed."
            )
            yield quotes.wrong_values("delistings", text, "Quotes stop with no delisting return", places)

    def _survivors_only(self) -> Iterator[Note]:
        """Data that exists mostly for those still there at the end, so that having it foretells survival."""
        market = self.market
        last = last_bars(self.priced)
        stayed = last >= last.max() - market.clock.bars_per_year // 12
        left = (last >= 0) & ~stayed
        # Futures have fields of their own, and seldom leave.
        stayed &= ~market.is_future
        if min(stayed.sum(), left.sum()) < _CROWD // 2:
            return
        having: dict[str, Any] = {name: mask.any(axis=0) for name, mask in self._optional_data()}
        if market.groups is not None:
            having |= {str(name): group.notna().to_numpy() for name, group in market.groups.items()}
        partial = {name: has for name, has in having.items() if has[left].mean() < 0.5 * has[stayed].mean()}
        cases = [
            f"{name}, known for {has[stayed].mean():.0%} of those that stay and {has[left].mean():.0%} of "
            f"those that leave, with a return {self._equal_weight_lead(has):+.1%} a year over the members "
            "without it"
            for name, has in partial.items()
        ]
        if cases:
            text = (
                "Some data exists mostly for members that last to the end, so having it foretells survival. "
                "A strategy that uses it should keep to those names, and be compared with their equal weight."
            )
            fields = [name for name in partial if name in market.panels]
            if "fundamentals" in partial:
                fields += self._account_fields()
            # A run does not record whether it read the groups, so a note on those is for every run.
            brief = f"Known mostly for survivors, which flatters a run that uses it: {', '.join(partial)}"
            if market.groups is not None and market.groups.columns.isin(partial).any():
                fields = []
            yield Note(text, "survivorship", cases, brief=brief, gravity=Gravity.BIAS, fields=fields)

    def _account_fields(self) -> tuple[str, ...]:
        return () if self.market.fundamentals is None else self.market.fundamentals.names

    def _equal_weight_lead(self, has: np.ndarray) -> float:
        """The annual mean return of the marked members over the others, each side equally weighted."""
        market = self.market
        held = market.member & ~np.isnan(market.returns)
        sides = np.column_stack([has, ~has]).astype(float)
        sums = np.where(held, market.returns, 0.0) @ sides
        counts = held @ sides
        means = (sums / np.maximum(counts, 1))[(counts >= 5).all(axis=1)]
        return float((means[:, 0] - means[:, 1]).mean() * market.clock.bars_per_year) if len(means) else 0.0

    def _spans(self) -> Iterator[Note]:
        market = self.market
        covered = {
            "The universe": market.universe.any(axis=1),
            "The risk-free rate": ~np.isnan(market.risk_free),
        }
        if isinstance(market.benchmark, np.ndarray):
            covered["The benchmark"] = ~np.isnan(market.benchmark)
        for name, mask in covered.items():
            # The first bar has no return.
            if not mask[1:].all():
                dates = market.dates[mask]
                span = f"from {day(dates[0])} to {day(dates[-1])}" if len(dates) else "none"
                text = f"{name} covers {mask.sum():,} of the {len(mask):,} bars ({span}). Keep runs to those."
                yield Note(text, "spans", bears_on_run=False)
        if not market.clock.period_ends("monthly")[-1]:
            text = f"The data ends in the middle of a month, on {day(market.dates[-1])}."
            yield Note(text, "spans", bears_on_run=False)

    def _accounts(self) -> Iterator[Note]:
        if self.market.fundamentals is not None:
            rows = self.market.fundamentals.table
            for finding in (*availability(rows), *implausible_accounts(rows)):
                finding.gravity = Gravity.ERROR
                finding.fields = self._account_fields()
                yield finding


def _survivors_until(date: pd.Timestamp, text: str, cases: list[str]) -> Note:
    brief = f"Members that left are missing up to {day(date)}, so results until then show survivors"
    return Note(text, "survivorship", cases, brief=brief, gravity=Gravity.BIAS, places=[Place(last=date)])


def availability(rows: pd.DataFrame) -> Iterator[Note]:
    """Publication dates of fundamentals that come too soon after the period's end to be believed."""
    lag = (rows["available_at"] - rows["period_end"]).dt.days
    quick = lag.between(1, _QUICKEST_REPORT_DAYS)
    for found, when in (
        (lag <= 0, "on or before their own period end. A run holds them back"),
        (quick, f"within {_QUICKEST_REPORT_DAYS} days of their period's end, sooner than firms report"),
    ):
        if found.any():
            some = rows.loc[found, ["asset", "period_end", "available_at"]].head(100)
            cases = [f"{asset}, {day(end)} on {day(known)}" for asset, end, known in some.to_numpy()]
            text = f"Fundamentals have {counted(found.sum(), 'row')} dated {when}."
            yield Note(text, "availability", cases, found.mean() > 0.01)


def implausible_accounts(rows: pd.DataFrame) -> Iterator[Note]:
    """Sizes far from the firm's usual one, as a slip in the unit leaves them."""
    cases = []
    for item in rows.columns.intersection(_SIZES):
        ratio = rows[item] / rows.groupby("asset")[item].transform("median")
        odd = rows.loc[(ratio < 0.001) | (ratio > 1000), ["asset", "period_end", item]]
        cases += [f"{asset} has {item} of {size:.3g} on {day(end)}" for asset, end, size in odd.to_numpy()]
    if cases:
        text = (
            f"Fundamentals have {counted(len(cases), 'figure')} a thousand times off the firm's usual size."
        )
        yield Note(text, "accounts", cases, len(cases) > 0.01 * len(rows))
