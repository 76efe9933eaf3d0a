"""Rules that narrow a market's universe. Only a benchmark that is built from the universe follows them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from btfactor.data.clock import MONTH, month_ends
from btfactor.data.fundamentals.published import Fundamentals
from btfactor.data.market import Market
from btfactor.data.notes import Gravity, Note
from btfactor.errors import InputError, did_you_mean


class _Rule(NamedTuple):
    """`part` over `whole` is at most `limit`, at reviews from the day `since`."""

    part: str
    whole: str
    limit: float
    since: str = "0001-01-01"


# Oldest first: Bapepam-LK's KEP-180/BL/2009 and KEP-208/BL/2012, then OJK's POJK 8/2025. That also lowers
# debt to 33% of assets within ten years, but by steps that it does not date.
_OFFICIAL = {
    "max_debt_to_assets": (
        _Rule("debt", "book_equity", 0.82),
        _Rule("debt", "total_assets", 0.45, "2012-04-24"),
    ),
    "max_non_halal_to_revenue": (
        _Rule("non_halal_income_ttm", "revenue_ttm", 0.10),
        _Rule("non_halal_income_ttm", "revenue_ttm", 0.05, "2026-04-25"),
    ),
}


@dataclass(frozen=True)
class Sharia:
    """The screen of the Indonesia Sharia Stock Index. A name that cannot be checked is left out.

    exclude: forbidden businesses by grouping, as in `{"sector": ["Financials"]}`.
    exclude_assets: names that are never members.
    max_debt_to_assets, max_non_halal_to_revenue: a decimal holds on all dates, "official" is the limit in
        force at each review, and `None` is not applied.
    review_months: 1 to 12. The ratios known at each one's end hold from the next day until the next review.
    """

    exclude: Mapping[str, Sequence[str | int]] = field(default_factory=dict)
    exclude_assets: Sequence[str | int] = ()
    max_debt_to_assets: float | Literal["official"] | None = "official"
    max_non_halal_to_revenue: float | Literal["official"] | None = "official"
    review_months: Sequence[int] = (5, 11)

    def __post_init__(self) -> None:
        for name in _OFFICIAL:
            limit = getattr(self, name)
            if limit not in (None, "official") and (isinstance(limit, str) or not 0 <= limit <= 1):
                raise InputError(
                    f"sharia: {name} is {limit}. Give a decimal from 0 to 1, such as 0.45, or 'official'."
                )
        if not self.review_months or not set(self.review_months) <= set(range(1, 13)):
            raise InputError(f"sharia: review_months is {self.review_months}. List months from 1 to 12.")
        for names in (self.exclude_assets, *self.exclude.values()):
            if isinstance(names, str):
                raise InputError(f"sharia: the exclusion '{names}' is not a list. Write ['{names}'].")

    def apply(self, market: Market) -> Market:
        """The market with only the compliant names in its universe."""
        keep, rules = self._permitted(market)
        reviews, latest = self._reviews(market)
        keep = np.tile(keep, (len(reviews), 1))
        for name, official in _OFFICIAL.items():
            current = official[-1]
            if getattr(self, name) is None:
                rules.append(f"{current.part} / {current.whole} not checked")
                continue
            remedy = f"or set {name} to null to skip that test"
            fundamentals = _fundamentals(market, f"sharia: {name}", (current.part, current.whole), remedy)
            for rule, rows in self._in_force(name, reviews, latest[0]):
                text = f"{rule.part} / {rule.whole} at most {rule.limit * 100:g}%"
                if rule.whole not in fundamentals.names:
                    text += f", for want of {rule.whole} taken as {current.limit:.0%} of {current.whole},"
                    rule = current
                part = fundamentals.panel(rule.part, reviews[rows], market.assets)
                whole = fundamentals.panel(rule.whole, reviews[rows], market.assets)
                keep[rows] &= (part >= 0) & (part / np.where(whole > 0, whole, np.nan) <= rule.limit)
                if len(rows) < len(reviews) - latest[0]:
                    text += f" from the review of {reviews[rows[0]]}"
                rules.append(text.removesuffix(","))
        return _narrow(market, keep[latest], f"The Sharia screen ({'; '.join(rules)})")

    def _in_force(self, name: str, reviews: np.ndarray, first: int) -> list[tuple[_Rule, np.ndarray]]:
        """The rules of one limit, each with the numbers of the reviews, from `first` on, that it governs."""
        rules = _OFFICIAL[name]
        rows = np.arange(first, len(reviews))
        if (limit := getattr(self, name)) != "official":
            return [(rules[-1]._replace(limit=limit), rows)]
        starts = np.array([rule.since for rule in rules], "datetime64[D]")
        governing = np.searchsorted(starts, reviews[rows], side="right") - 1
        return [(rules[number], rows[governing == number]) for number in np.unique(governing)]

    def _permitted(self, market: Market) -> tuple[np.ndarray, list[str]]:
        """Per asset, whether its business is allowed; and the rules in words."""
        listed = market.assets.astype(str).isin([str(asset) for asset in self.exclude_assets])
        keep = ~listed
        rules = []
        if self.exclude_assets:
            rules.append(f"{listed.sum()} of the {len(self.exclude_assets)} excluded assets are in the data")
        for grouping, businesses in self.exclude.items():
            if market.groups is None or grouping not in market.groups:
                hint = did_you_mean(grouping, () if market.groups is None else market.groups)
                raise InputError(f"sharia: exclude needs a column '{grouping}' in the data's groups. {hint}")
            groups = market.groups[grouping].convert_dtypes().astype("string")
            forbidden = [str(business) for business in businesses]
            # A misspelt business would let all of its firms in.
            if unknown := set(forbidden) - set(groups.dropna()):
                hint = did_you_mean(min(unknown), groups.dropna().unique())
                raise InputError(f"sharia: no asset has the {grouping} '{min(unknown)}'. {hint}")
            keep &= (groups.notna() & ~groups.isin(forbidden)).to_numpy()
            rules.append(f"{grouping} known and not {', '.join(forbidden)}")
        return keep, rules or ["no business excluded"]

    def _reviews(self, market: Market) -> tuple[np.ndarray, np.ndarray]:
        """The review dates, and for each bar the number of the last one before it."""
        months = market.dates.to_numpy().astype("datetime64[M]")
        reviewed = np.arange(months[0] - 12 * MONTH, months[-1], MONTH)
        reviewed = reviewed[np.isin(reviewed.astype(int) % 12 + 1, self.review_months)]
        return month_ends(reviewed), np.searchsorted(reviewed, months) - 1


@dataclass(frozen=True)
class Screens:
    """Rules that narrow a market's universe.

    has_fundamentals: keep a name only while it has a published figure that is not too old.
    sharia: keep the names that pass this screen.
    """

    has_fundamentals: bool = False
    sharia: Sharia | None = None

    def apply(self, market: Market) -> Market:
        """The market with only the names that pass in its universe."""
        if self.has_fundamentals:
            fundamentals = _fundamentals(market, "has_fundamentals", (), "or leave this screen out")
            covered = fundamentals.covered(market.dates, market.assets)
            caution = " If only today's firms are covered, these are survivors, and their returns flatter."
            market = _narrow(market, covered, "Keeping to names with fundamentals", caution)
        return market if self.sharia is None else self.sharia.apply(market)


def _fundamentals(market: Market, setting: str, items: Sequence[str], remedy: str) -> Fundamentals:
    if market.fundamentals is None:
        raise InputError(f"{setting} needs fundamentals, and the data has none. Add them, {remedy}.")
    for item in items:
        if item not in market.fundamentals.names:
            source = market.fundamentals.source
            column = item.removesuffix("_ttm")
            raise InputError(f"{setting} needs a column '{column}' in {source}. Add it, {remedy}.")
    return market.fundamentals


def _narrow(market: Market, keep: np.ndarray, rule: str, caution: str = "") -> Market:
    before = market.member & market.quoted
    after = before & keep
    if not after.any():
        raise InputError(f"{rule} leaves no name in the universe. Check the assets' names and the dates.")
    note = (
        f"{rule} leaves {after.any(axis=0).sum():,} of {before.any(axis=0).sum():,} names, "
        f"and {after.sum() / before.sum():.0%} of the members' bars.{caution}"
    )
    if isinstance(market.benchmark, np.ndarray) or market.benchmark_rows is not None:
        note += " The benchmark is not screened, so beating it may be the screen's doing."
    elif market.benchmark is not None:
        note += " The benchmark is built from these names, so tracking error leaves out the screen's effect."
    return market.replace(
        member=market.member & keep, notes=(*market.notes, Note(note, gravity=Gravity.BIAS))
    )
