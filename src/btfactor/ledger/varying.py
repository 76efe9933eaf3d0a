"""A cost, lot or price limit that may differ by asset and by date."""

from __future__ import annotations

import datetime
import re
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Discriminator, Field, StrictStr, Tag

from btfactor.data.clock import as_date
from btfactor.errors import InputError, did_you_mean
from btfactor.validation import Fraction, Positive, Size

if TYPE_CHECKING:  # it loads numba, which the pages that name costs do without
    from btfactor.data.market import Market

_DATE = re.compile(r"\d{4}-\d\d-\d\d")
# Such as "1e6", but also "1,000" and "5 bps", which are mistakes in a number and not formulas.
_NUMBER = re.compile(r"\s*[-+$]?[\d.,_]+(e[-+]?\d+)?\s*[%a-z]*\s*", re.IGNORECASE)


def _form(value: Any) -> str:
    if isinstance(value, Mapping):
        return "[rules]"
    return "[text]" if isinstance(value, str) and not _NUMBER.fullmatch(value) else "[number]"


def _with_text_keys(rules: Mapping[Any, Any]) -> dict[str, Any]:
    def text(key: Any) -> str:
        return f"{key:%Y-%m-%d}" if isinstance(key, datetime.date) else str(key)

    return {text(key): value for key, value in rules.items()}


def _number_or_varying(number: Any) -> Any:
    """The type of a setting that is such a `number`, a text, or rules that may hold one more level."""
    text = Annotated[StrictStr, Field(min_length=1), Tag("[text]")]

    def or_rules(plain: Any, value: Any) -> Any:
        keyed = Annotated[dict[str, value], Field(min_length=1), BeforeValidator(_with_text_keys)]
        forms = Annotated[plain, Tag("[number]")] | text | Annotated[keyed, Tag("[rules]")]
        return Annotated[forms, Discriminator(_form)]

    innermost = Annotated[
        Annotated[Size, Tag("[number]")] | text,
        Discriminator(lambda value: "[text]" if _form(value) == "[text]" else "[number]"),
    ]
    return or_rules(number, or_rules(Size, innermost))


# A number; a field, series or formula; or rules, which give one of these from a date on or for some assets.
Varying = float | str | Mapping[Any, Any]
if TYPE_CHECKING:
    VaryingSize = Varying
    VaryingPositive = Varying
    VaryingFraction = Varying
else:
    VaryingSize = _number_or_varying(Size)
    VaryingPositive = _number_or_varying(Positive)
    VaryingFraction = _number_or_varying(Fraction)


def is_number(value: Varying | None) -> bool:
    return not isinstance(value, str | Mapping)


def multiplied(value: Varying, multiple: float) -> Varying:
    if isinstance(value, Mapping):
        return {key: multiplied(each, multiple) for key, each in value.items()}
    if not isinstance(value, str):
        return value * multiple
    if multiple == 0:
        return 0.0
    return value if multiple == 1 else f"{multiple} * ({value})"


def texts_of(*values: Varying | None) -> Iterator[str]:
    """The names and formulas in some settings."""
    for value in values:
        if isinstance(value, Mapping):
            yield from texts_of(*value.values())
        elif isinstance(value, str):
            yield value


def _reads(value: Varying, fields: Iterable[str]) -> bool:
    """Whether it is a text that names one of `fields`. A formula finds a field in any letter case."""
    words = {value.lower(), *re.findall(r"\w+", value.lower())} if isinstance(value, str) else set()
    return not words.isdisjoint(map(str.lower, fields))


def names_assets(value: Varying, market: Market) -> bool:
    """Whether it is given asset by asset, as against one number or series for them all."""
    if isinstance(value, Mapping):
        return any(not _DATE.fullmatch(key) or names_assets(each, market) for key, each in value.items())
    return _reads(value, market.fields)


def _precedence(key: str) -> tuple[bool, int, str]:
    """Shorter patterns, then longer ones, then names, then dates in turn. Each overrules those before it."""
    return bool(_DATE.fullmatch(key)), len(key) if "*" in key else 10**6, key


def cases(
    value: Varying, market: Market, setting: str, meant: np.ndarray
) -> Iterator[tuple[int, np.ndarray, float | str]]:
    """Each number or text in `value`, with its first bar and a mask of its assets. Later ones overrule.

    What says nothing of single assets, by their names or by a field, is for those that are `meant`.
    """
    if not isinstance(value, Mapping):
        yield 0, meant | _reads(value, market.panels), value
        return
    for key in sorted(value, key=_precedence):
        first = 0
        chosen = np.ones(len(market.assets), bool)
        if _DATE.fullmatch(key):
            first = int(market.dates.searchsorted(as_date(key, setting)))
        else:
            chosen = _matching(key, market, setting)
        named = meant if _DATE.fullmatch(key) or key == "*" else chosen
        for own_first, own_chosen, each in cases(value[key], market, f"{setting}.{key}", named):
            yield max(first, own_first), chosen & own_chosen, each


def refuse_shared_fees(value: Varying, market: Market, setting: str, meant: np.ndarray) -> None:
    """A fee by asset is in each one's own currency, and a number that is right in dollars is not in yen."""
    overruled_from = np.full(len(market.assets), len(market.dates))
    for first, assets, case in reversed(list(cases(value, market, setting, meant))):
        applies = assets & (first < overruled_from)
        codes = market.instruments["currency"][applies].unique()
        if case and is_number(case) and len(codes) > 1:
            raise InputError(
                f"{setting} gives {case:g} to assets in {codes[0]} and in {codes[1]}, and a fee by asset "
                "is in each one's own currency. Give each currency a rule, or name a column of `instruments`."
            )
        overruled_from[applies] = first


def _matching(key: str, market: Market, setting: str) -> np.ndarray:
    assets = market.assets
    if "*" in key:
        return np.array([fnmatchcase(name, key) for name in assets], bool)
    if key not in assets and not market.truncated:
        raise InputError(
            f"{setting}: '{key}' is no asset, no pattern such as SH688*, and no date such as 2023-08-28. "
            f"{did_you_mean(key, assets)}"
        )
    return np.asarray(assets == key)
