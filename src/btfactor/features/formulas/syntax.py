"""A formula's text as a syntax tree. Other spellings are put into Python's, and nothing is ever executed."""

import ast
import math
import re
from bisect import bisect_right
from collections.abc import Iterable, Mapping
from typing import NoReturn

from btfactor.errors import InputError
from btfactor.features.formulas.alpha158 import ALPHA158

BUILT_IN = {"alpha158": ALPHA158}
MOST_FORMULAS = 2_000
MOST_CHARACTERS = 10_000
MOST_CHARACTERS_IN_ALL = 250_000
DEEPEST_BRACKETS = 50
THEN = "then"
"""`c ? a : b` is parsed as `c if then(a) else b`, which groups in the same way."""

_TOKEN = re.compile(
    r"""(?P<space>\s+)
    | (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
    | (?P<name>\$?[^\W\d]\w*(?:\.[^\W\d]\w*)?|`[^`]+`)
    | (?P<text>"[^"]*"|'[^']*')
    | (?P<sign>\*\*|<=|>=|==|!=|&&|\|\||[-+*/^<>=(),?:&|!~\u2212\u2013])""",
    re.VERBOSE,
)
_KEYWORDS = {"and", "or", "not", "if", "else"}
_SIGNS = {
    "^": "**",
    "&&": "and",
    "&": "and",
    "||": "or",
    "|": "or",
    "!": "~",
    "?": f"if {THEN}(",
    ":": ") else",
    # The minus sign and the dash, as they come out of a paper.
    "\u2212": "-",
    "\u2013": "-",
}
_SHOWN = 50


class FormulaError(InputError):
    """A formula that cannot be computed. The message shows the place in its text."""


class MissingField(FormulaError):
    """A formula needs a `field` that the data cannot give."""

    def __init__(self, message: str, field: str = "") -> None:
        super().__init__(message)
        self.field = field


class Formula:
    """`tree` has a stand-in for each name and quoted text; `word` gives what was written there."""

    def __init__(self, name: str, text: str) -> None:
        self.name = name
        self.text = text
        if len(text) > MOST_CHARACTERS:
            raise FormulaError(
                f"Formula '{name[:_SHOWN]}' has {len(text):,} characters, over the limit of "
                f"{MOST_CHARACTERS:,}. Split it into formulas that use each other."
            )
        self._tokens = self._read()
        self.is_qlib = any(token[0].startswith("$") for token in self._tokens)
        self._starts = [0]
        pieces = [
            self._in_python(*pair) + " " for pair in zip([None, *self._tokens], self._tokens, strict=False)
        ]
        for piece in pieces:
            self._starts.append(self._starts[-1] + len(piece))
        try:
            self.tree = ast.parse("".join(pieces), mode="eval").body
        except SyntaxError as error:
            place = self._token_at(error.offset - 1).start() if error.offset else len(text.rstrip())
            self.fail(
                place, "This cannot be read. Look here for a missing or extra operator, comma or value."
            )
        except (RecursionError, MemoryError):
            self.fail(0, "It is nested too deeply. Split it into formulas that use each other.")

    def word(self, node: ast.expr | ast.keyword) -> str:
        return self._token_at(node.col_offset)[0]

    def fail(self, place: ast.expr | ast.keyword | int, problem: str) -> NoReturn:
        raise FormulaError(self.message(place, problem)) from None

    def message(self, place: ast.expr | ast.keyword | int, problem: str) -> str:
        at = place if isinstance(place, int) else self._token_at(place.col_offset).start()
        first = max(at - _SHOWN, 0)
        before = ("..." if first > 0 else "") + self.text[first:at]
        after = self.text[at : at + _SHOWN] + ("..." if at + _SHOWN < len(self.text) else "")
        line = re.sub(r"\s", " ", before + after)
        title = "The formula" if self.name == self.text else f"Formula '{self.name}'"
        return f"{title}, character {at + 1}: {problem}\n    {line}\n    {' ' * len(before)}^"

    def _token_at(self, offset: int) -> re.Match[str]:
        return self._tokens[min(bisect_right(self._starts, offset), len(self._tokens)) - 1]

    def _read(self) -> list[re.Match[str]]:
        tokens = []
        opened: list[re.Match[str]] = []
        at = 0
        while at < len(self.text):
            if not (token := _TOKEN.match(self.text, at)):
                self.fail(at, f"{self.text[at]!r} has no meaning here. For an earlier bar, use delay(x, 1).")
            if token[0] in ("(", "?"):
                opened.append(token)
                if len(opened) > DEEPEST_BRACKETS:
                    self.fail(
                        at, f"It is nested over {DEEPEST_BRACKETS} deep. Split it into several formulas."
                    )
            elif token[0] in (")", ":"):
                opener = "(" if token[0] == ")" else "?"
                if opened and opened[-1][0] == "?" and opener == "(":
                    self._unclosed(opened[-1])
                if not opened or opened.pop()[0] != opener:
                    self.fail(at, f"This '{token[0]}' has no '{opener}' before it. Add one, or remove it.")
            if token.lastgroup != "space":
                tokens.append(token)
            at = token.end()
        if opened:
            self._unclosed(opened[-1])
        if not tokens:
            self.fail(0, "It is empty. Write a formula, such as rank(-ts_sum(ret, 5)).")
        return tokens

    def _unclosed(self, token: re.Match[str]) -> NoReturn:
        closer = ")" if token[0] == "(" else ":"
        self.fail(token.start(), f"This '{token[0]}' has no '{closer}' after it. Add one.")

    def _in_python(self, before: re.Match[str] | None, token: re.Match[str]) -> str:
        if token.lastgroup == "number":
            if not math.isfinite(number := float(token[0])):
                self.fail(token.start(), "This number is too large. Keep it below 1e308.")
            return repr(number)
        if token[0] in ("and", "or") and (before is None or _awaits_value(before)):
            # BRAIN's and(x, y).
            return "name"
        if token.lastgroup == "name":
            return token[0] if token[0] in _KEYWORDS else "name"
        return "text" if token.lastgroup == "text" else _SIGNS.get(token[0], token[0])


def _awaits_value(token: re.Match[str]) -> bool:
    return token[0] in _KEYWORDS or (token.lastgroup == "sign" and token[0] != ")")


def texts_of(formulas: Mapping[str, str] | str) -> Mapping[str, str]:
    """Formulas by name. A text is a built-in set, or else a formula and its name."""
    return BUILT_IN.get(formulas.lower(), {formulas: formulas}) if isinstance(formulas, str) else formulas


def public(names: Iterable[str]) -> list[str]:
    """A formula whose name starts with `_` only serves later ones, and needs its fields only if they do."""
    return [name for name in names if not name.startswith("_")]


def parse(formulas: Mapping[str, str] | str) -> list[Formula]:
    """Check the syntax, which needs no data."""
    formulas = texts_of(formulas)
    if not isinstance(formulas, Mapping):
        raise InputError(f"The formulas are a {type(formulas).__name__}. Give {{name: text}}, or 'alpha158'.")
    if len(formulas) > MOST_FORMULAS:
        raise InputError(
            f"There are {len(formulas):,} formulas. Compute at most {MOST_FORMULAS:,} at a time."
        )
    for name, text in formulas.items():
        if not isinstance(name, str) or not isinstance(text, str):
            raise InputError(f"The formula {name!r} is {text!r}. Give its name and the formula as text.")
    if (length := sum(map(len, formulas.values()))) > MOST_CHARACTERS_IN_ALL:
        raise InputError(
            f"The formulas have {length:,} characters, over the limit of {MOST_CHARACTERS_IN_ALL:,}. "
            "Compute fewer at a time."
        )
    return [Formula(name, text) for name, text in formulas.items()]
