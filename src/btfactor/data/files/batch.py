"""Sheets that share a header, parsed as one, so that any of them can settle a doubt for all."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from btfactor.data.files import paths
from btfactor.data.files.naming import AS_OF, pick, plan_columns
from btfactor.data.files.parsing.cells import Column, clean, is_number
from btfactor.data.files.parsing.dates import DateSettings, parse_dates
from btfactor.data.files.parsing.numbers import parse_numbers, settle_decimal
from btfactor.data.files.parsing.sheets import Sheet
from btfactor.data.files.roles import LISTS, ROLES, SNAPSHOTS
from btfactor.data.files.shapes import declared_layout
from btfactor.data.files.spec import Source
from btfactor.data.files.vendor import DELISTING_DATES, delisting_rows
from btfactor.data.notes import note
from btfactor.data.vendors.layouts import key, spellings
from btfactor.errors import InputError

# What pandas calls a blank name, and then writes back.
_UNNAMED = re.compile(r"^Unnamed: \d+$")
_IN_A_CURRENCY = ("prices", "returns", "flows")


def _place(sheets: Sequence[Sheet], starts: np.ndarray, row: int) -> str:
    number = int(np.searchsorted(starts, row, side="right")) - 1
    sheet = sheets[number]
    return f"{sheet.file}, {sheet.line_word} {sheet.first_line + row - starts[number]}"


class FileBatch:
    """`plan` says which column is which, and `parse` reads them as dates, labels and numbers."""

    def __init__(self, sheets: Sequence[Sheet], source: Source, role: str) -> None:
        self.sheets = sheets
        self.source = source
        self.role = role
        self.file = sheets[0].file if len({sheet.file for sheet in sheets}) == 1 else source.label
        self.percent: set[str] = set()
        """The columns whose cells had percent signs, and are decimals now."""
        self._starts = np.cumsum([0, *(sheet.cells.num_rows for sheet in sheets)])
        cells = [
            pa.chunked_array([chunk for sheet in sheets for chunk in sheet.cells[column].chunks])
            for column in range(len(sheets[0].header))
        ]
        # Not a method: columns that pointed back at the batch would keep the whole file in memory.
        self._place = partial(_place, sheets, self._starts)
        self._columns = [
            Column(_UNNAMED.sub("", clean(name)), column, self._place)
            for name, column in zip(sheets[0].header, cells, strict=True)
        ]
        self.layout = declared_layout(sheets[0].layout, self._columns, role, source)
        self.facts = [f"layout: {self.layout.name}"]
        self._add_date()
        self.plan = plan_columns(self._columns, self.layout, role, source, self.file, len(sheets))
        self._filters = self._where()

    def _add_date(self) -> None:
        """Date a list of holdings by its title, so that it is not taken to have held before."""
        names = {key(name) for name in (*self.sheets[0].header, *self.source.columns)}
        undated = names.isdisjoint(spellings("universe", "date", "start", "end")) and self.role in LISTS
        if self.source.as_of and not undated:
            raise InputError(f"{self.file}: `as_of` is for weights or members that have no dates. Remove it.")
        dates = [str(self.source.as_of or "") or sheet.as_of for sheet in self.sheets]
        if undated and any(dates):
            cells = pa.chunked_array([np.repeat(np.array(dates, object), np.diff(self._starts))], pa.string())
            self._columns.append(Column(AS_OF, cells, self._place))

    def parse(self) -> pd.DataFrame:
        # The files of a folder are alike, so one speaks for all.
        note(*next((sheet.notes for sheet in self.sheets if sheet.notes), ()))
        plan = self.plan
        source = self.source
        day_first = self.layout.day_first if source.day_first is None else source.day_first
        keys = {name: column for name, column in plan.dates.items() if name not in DELISTING_DATES}
        settings = DateSettings(day_first, source.date_format, source.timezone, self._times_matter())
        dates, form = parse_dates(keys, settings)
        if "delisting_paid" in plan.dates:
            # Users often convert the bars' dates and leave these as they came.
            events = {name: column for name, column in plan.dates.items() if name in DELISTING_DATES}
            dates |= parse_dates(events, DateSettings(str(form).startswith("%d")))[0]
        if form:
            self.facts.append(f"dates: {form.replace(' %', '-%')}")
        labels = {name: column.labels() for name, column in plan.labels.items()}
        frame = pd.DataFrame({**dates, **labels, **self._numbers()}, copy=False)
        keep = self._chosen_rows(frame)
        keep &= self._keyed_rows(frame, keep)
        if not keep.any():
            passing = f" that pass `where: {self._filters}`" if self._filters else ""
            raise InputError(f"{self.file} has no rows of data{passing}.")
        if "date" in frame and not (plan.wide or plan.labels.keys() & {"asset", "members"}):
            frame["asset"] = self._file_assets()
        if "date" in frame and not plan.labels and len(self.sheets) == 1 and not self._filters:
            self._refuse_unnamed_assets(frame["date"].dropna())
        named = plan.dates | plan.labels | plan.required
        if renamed := [
            f"{name} is '{column.name}'"
            for name, column in named.items()
            if key(column.name) not in (key(name), "")
        ]:
            self.facts.append(f"columns: {', '.join(renamed)}")
        return frame if keep.all() else frame[keep].reset_index(drop=True)

    def _times_matter(self) -> bool:
        """Whether a row's time of day says when it became known. A bar's says only which session it is."""
        if self.source.stamped == "start":
            return False
        known = self.source.stamped == "end" or "available_at" in self.plan.dates
        return self.role in SNAPSHOTS or (self.role == "fields" and known)

    def _numbers(self) -> dict[str, Any]:
        plan = self.plan
        columns = self.plan.required | self.plan.optional
        mark = self.source.decimal or settle_decimal(list(columns.values()), self.layout.decimal)
        if mark == ",":
            self.facts.append("decimal mark: comma")
        codes = {key(name): codes for name, codes in self.layout.missing.items()}
        values: dict[str, Any] = {}
        text = []
        for name, column in columns.items():
            missing = [*codes.get(key("*"), ()), *codes.get(key(name), ()), *self.source.missing]
            numbers = parse_numbers(column, mark, missing)
            if not len(bad := numbers.unreadable):
                values[name] = numbers.values
                self.percent |= {name} if numbers.percent else set()
                continue
            like = "a percentage like the rest" if numbers.percent else f"a number like 1234{mark}5"
            good = np.count_nonzero(~np.isnan(numbers.values))
            asked = plan.fields is not None and name in plan.fields
            # Beside prices stand identifiers such as CUSIPs, most of which happen to be all digits.
            strict = asked or plan.wide or self.role in ("signals", "fields", "fundamentals", "universe")
            if name in plan.required or (strict and good >= len(bad)) or (plan.wide and good):
                column.refuse(
                    bad[0], f", which is not {like}. Correct or empty it, or list it under `missing:`."
                )
            if asked or (key(name) == "currency" and self.role in _IN_A_CURRENCY and not plan.wide):
                values[name] = column.labels()
            elif good >= len(bad) or plan.wide:
                note(f"{column.describe(bad[0])}, which is not {like}. The column is left out.")
            elif (
                ROLES[self.role].dated_when_known and "available_at" not in plan.dates and column.holds_dates
            ):
                note(
                    f"{self.file}: the dates in '{name}' are not used. If they say when each row became "
                    f"known, set `columns: {{available_at: {name}}}`."
                )
            else:
                text.append(name)
        if text:
            self.facts.append(f"left out as text: {', '.join(text)}")
        return values

    def _refuse_unnamed_assets(self, dates: pd.Series) -> None:
        """Stop where dates repeat, and a column of names or codes tells their rows apart."""
        if dates.is_unique:
            return
        known = (self.plan.dates | self.plan.required).values()
        for column in (column for column in self._columns if column.name and column not in known):
            codes = all(text.isdigit() or not is_number(text) for text in column.texts()[:20])
            pairs = pd.DataFrame({"date": dates, "code": column.codes[dates.index]}).drop_duplicates()
            if codes and len(pairs) > 1.5 * dates.nunique() and (column.repeats or dates.nunique() == 1):
                raise InputError(
                    f"{self.file}: its dates repeat, and no column is known to name the asset. If "
                    f"'{column.name}' does, set `columns: {{asset: {column.name}}}`."
                )

    def _file_assets(self) -> pd.Categorical:
        names = [sheet.asset or clean(paths.stem(sheet.file)) for sheet in self.sheets]
        codes, assets = pd.factorize(pd.Index(names, dtype=str))
        return pd.Categorical.from_codes(codes.repeat(np.diff(self._starts)), assets)

    def _where(self) -> dict[str, list[str]]:
        """The layout's `where`, and the user's over it."""
        names = [column.name for column in self._columns]
        filters = {name: self.layout.where[key(name)] for name in names if key(name) in self.layout.where}
        for name, allowed in self.source.where.items():
            filters[pick(name, names, "where", self.file)] = allowed
        return filters

    def _chosen_rows(self, frame: pd.DataFrame) -> np.ndarray:
        by_name = {column.name: column for column in self._columns}
        keep = np.ones(len(frame), bool)
        for name, allowed in self._filters.items():
            passing = by_name[name].labels().isin(allowed)
            self.facts.append(f"{name}: {np.sum(~passing):,} rows are not {' or '.join(allowed)}")
            keep &= passing
        for column in (column for column in self._columns if key(column.name) in self.layout.unless):
            other = column.labels().isin(self.layout.unless[key(column.name)])
            self.facts.append(f"{column.name}: {other.sum():,} rows of cash and derivatives are left out")
            keep &= ~other
        if self._filters and "asset" in frame:
            # CRSP blanks a security's descriptors on the row that carries its delisting return.
            keep |= (delisting_rows(frame) & frame["asset"].isin(frame["asset"][keep].unique())).to_numpy()
        return keep

    def _keyed_rows(self, frame: pd.DataFrame, chosen: np.ndarray) -> np.ndarray:
        """The rows that have their date and asset. Any other must be empty."""
        keep = np.ones(len(frame), bool)
        for name, column in (self.plan.dates | self.plan.labels).items():
            if name in ("date", "asset", "period_end") and (keyless := frame[name].isna().to_numpy()).any():
                filled = keyless & chosen & frame.notna().any(axis=1).to_numpy()
                if filled.any() and name == "asset" and self.layout.blank_assets:
                    note(f"{self.file}: {filled.sum():,} rows have no {column.name} and are left out.")
                elif filled.any():
                    column.refuse(
                        filled.argmax(), ", but the row has other values. Fill it in or remove the row."
                    )
                keep &= ~keyless
        return keep
