"""Formulas: the feature."""

import re
from collections.abc import Mapping
from typing import Literal

import numpy as np

from btfactor.api.feature import OnDemand
from btfactor.api.feed import Fields
from btfactor.data.notes import note
from btfactor.data.restated import UNADJUSTED_CLOSE
from btfactor.errors import InputError
from btfactor.features.formulas.characteristics import DEFINITIONS
from btfactor.features.formulas.source import PanelSource
from btfactor.features.formulas.store import SCALINGS, Store
from btfactor.features.formulas.syntax import BUILT_IN, parse, public, texts_of
from btfactor.features.formulas.translation import lacking
from btfactor.words import and_more

_USUAL = {"open", "high", "low", "vwap", "benchmark", "sector", UNADJUSTED_CLOSE}.union(
    re.findall(r"\w+", " ".join([*DEFINITIONS, *DEFINITIONS.values()]))
)


class Formulas(OnDemand):
    """A feature of one-line formulas, such as `{"reversal": "rank(-ts_sum(ret, 5))"}`, or "alpha158".

    A formula reads fields, fundamentals, groups, market-wide series, signals, earlier features and earlier
    formulas. One whose name starts with `_` only serves later ones. Values are float32, as known at each
    close, and NaN outside the universe. A built-in set leaves out what the data cannot give, with a note.
    So does an `optional` one, for the usual columns and characteristics: a misspelt name is still an error.
    `scaling` turns each field into its centred rank or its z-score among the date's members. A market-wide
    one, such as `universe_mean(ret)`, is left as it is, and later formulas read all of them unscaled.
    """

    def __init__(
        self,
        formulas: Mapping[str, str] | str,
        optional: bool = False,
        scaling: Literal["raw", "rank", "zscore"] = "raw",
    ) -> None:
        parse(formulas)
        if scaling not in SCALINGS:
            raise InputError(f"scaling is {scaling!r}. Choose from: {', '.join(SCALINGS)}.")
        self.scaling = scaling
        self.optional = optional
        self.formulas = formulas if isinstance(formulas, str) else dict(formulas)
        if not self.names:
            raise InputError("There is no formula whose name does not start with '_'. Add one.")

    @property
    def names(self) -> list[str]:
        """The fields, in order. Those that were left out are not in `view.fields`."""
        return public(texts_of(self.formulas))

    def over(self, fields: Fields, due: np.ndarray) -> Store:
        texts = texts_of(self.formulas)
        is_built_in = isinstance(self.formulas, str) and self.formulas.lower() in BUILT_IN
        if is_built_in or self.optional:
            absent = lacking(texts, PanelSource.of(fields))
            absent = {name: error for name, error in absent.items() if error.field.lower() in _USUAL}
            texts = {name: text for name, text in texts.items() if name not in absent}
            if absent:
                needs = ", ".join(dict.fromkeys(error.field for error in absent.values()))
                shown = and_more(list(absent), 8)
                whole = self.formulas if is_built_in else "the formulas"
                note(f"Left out of {whole}, as the data has no {needs}: {shown}.")
        return Store(texts, fields, due, self.scaling)
