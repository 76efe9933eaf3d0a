"""The `inputs` parameter as sets of formulas."""

from typing import Annotated, Literal

from pydantic import Field

import btfactor as bf
from btfactor.features import expand

Input = str | dict[str, str]
Inputs = Input | Annotated[tuple[Input, ...], Field(min_length=1)]
Scaling = Literal["rank", "zscore", "raw"]

FAMILIES = ("momentum", "value", "quality", "trading")
_PREFIX = "input "


def formula_sets(inputs: Inputs, scaling: Scaling) -> list[bf.Formulas]:
    """Each leaves out, with a note, the formulas whose fields the data lacks."""
    sets = []
    own: dict[str, str] = {}
    for each in inputs if isinstance(inputs, tuple) else [inputs]:
        if isinstance(each, dict):
            if repeated := own.keys() & each.keys():
                raise bf.InputError(f"inputs has two formulas called '{min(repeated)}'. Rename one.")
            own |= each
        elif each.lower() == "alpha158":
            sets.append(bf.Formulas(each, scaling=scaling))
        else:
            # Under its bare name, an input that is a field would clash with that field.
            own |= {_PREFIX + text: text for text in (expand(each) if each in FAMILIES else [each])}
    if own or not sets:
        sets.append(bf.Formulas(own, optional=True, scaling=scaling))
    return sets


def shown_names(fields: list[str]) -> list[str]:
    """The inputs as the user wrote them. One keeps its prefix if a named formula has its bare name."""
    return [name if name.removeprefix(_PREFIX) in fields else name.removeprefix(_PREFIX) for name in fields]
