"""The one reader: files of any layout as a long table with our column names."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from btfactor.data.files import paths, units, vendor
from btfactor.data.files.cells import Column, clean
from btfactor.data.files.dates import DateSettings, parse_dates
from btfactor.data.files.layouts import Layout, key
from btfactor.data.files.naming import DATE_COLUMNS, ROLES, batch_columns, guess_role, name_columns, pick
from btfactor.data.files.numbers import Numbers, parse_numbers, settle_decimal
from btfactor.data.files.sheets import Sheet, read_sheets
from btfactor.data.files.spec import Source
from btfactor.errors import InputError
from btfactor.progress import track

_LABELS = ("asset", "delisted", "members")
_ACTIONS = ["dividend", "split_ratio"]
_RISK_FREE = ("rf", "riskfree", "riskfreerate")
# The layouts' names for what is not a ticker's own field.
_NOT_FIELDS = ("return", "adj_close", "price", "index", "universe")


@dataclass
class Table:
    """What was read. A panel has `date`, `asset`, its main column as `value`, and any further columns."""

    role: str
    label: str
    frame: pd.DataFrame
    layouts: list[Layout]
    kind: str | None = None
    """Our name for the column that became `value`, such as `return` or `adj_close`."""
    unit: str | None = None
    """Of `value`, where the file or a setting states it."""
    delistings: pd.DataFrame | None = None
    facts: list[str] = field(default_factory=list)
    """How it was read."""
    notes: list[str] = field(default_factory=list)
    """What a reader of the results should know."""


def read_table(source: Source, role: str | None, folder: Path = Path()) -> Table:
    """Every file of `source` as one table. With no `role`, the header and the values decide it."""
    files = source.files(folder)
    batches: dict[object, list[Sheet]] = {}
    empty = []
    for file in track(files, f"Reading {source.label}", len(files)) if len(files) > 20 else files:
        sheets = read_sheets(file, source)
        empty += [] if sheets else [file.name]
        # Files with one header are parsed as one, so that any of them can settle a doubt for all.
        for sheet in sheets:
            batches.setdefault((sheet.header, sheet.layout, tuple(sheet.cells.schema.types)), []).append(
                sheet
            )
    if not batches:
        raise InputError(f"{source.label} has no rows of data. Save or download it again.")
    tables = []
    while batches:
        tables.append(_Batch(batches.pop(next(iter(batches))), source, role).read())
        role = tables[0].role
    table = _joined(tables)
    if empty:
        table.notes.append(f"{source.label}: {len(empty):,} files have no rows, such as {empty[0]}.")
    _keep_assets(table, source)
    return table


def _joined(tables: list[Table]) -> Table:
    if len(tables) == 1:
        return tables[0]
    if len({table.kind == "return" for table in tables}) > 1:
        raise InputError(f"{tables[0].label}: some files hold prices and others returns. Give one kind.")
    frame = pd.concat(
        [table.frame.drop(columns="asset", errors="ignore") for table in tables], ignore_index=True
    )
    if "asset" in tables[0].frame:
        frame["asset"] = union_categoricals([table.frame["asset"] for table in tables])
    gone = [table.delistings for table in tables if table.delistings is not None]
    return replace(
        tables[0],
        frame=frame,
        layouts=[layout for table in tables for layout in table.layouts],
        delistings=pd.concat(gone) if gone else None,
        facts=list(dict.fromkeys(fact for table in tables for fact in table.facts)),
        notes=list(dict.fromkeys(note for table in tables for note in table.notes)),
    )


def _keep_assets(table: Table, source: Source) -> None:
    if "asset" not in table.frame:
        return
    assets = table.frame["asset"].cat.categories
    if source.assets is not None:
        wanted = [pick(name, list(assets), "assets", table.label) for name in source.assets]
        table.frame = table.frame[table.frame["asset"].isin(wanted)]
    elif (twins := assets.str.upper().duplicated(keep=False)).any():
        first, second = sorted(assets[twins], key=str.upper)[:2]
        table.notes.append(
            f"{table.label}: {first} and {second} differ only in letter case, and count as two assets."
        )


class _Batch:
    """Sheets that share a header, on their way to a Table."""

    def __init__(self, sheets: list[Sheet], source: Source, role: str | None) -> None:
        self.sheets, self.source, self.layout = sheets, source, sheets[0].layout
        self.file = sheets[0].file if len({sheet.file for sheet in sheets}) == 1 else source.label
        self.stated_role = role or guess_role(sheets[0])
        name = self.stated_role or "prices"
        # A file of total returns gives no better prices than those returns.
        self.role = ROLES["returns" if name == "prices" and self.layout.holds == "returns" else name]
        self.table = Table(name, source.label, pd.DataFrame(), [self.layout])
        self.columns = batch_columns(sheets)
        self.named, self.others = name_columns(self.columns, self.layout, self.role, source, self.file)
        self.is_panel = "date" in self.named and "start" not in self.named and name != "delistings"
        self.percent: set[str] = set()

    def read(self) -> Table:
        table, source, layout = self.table, self.source, self.layout
        table.facts.append(f"layout: {layout.name}")
        if layout.note and not (source.columns.keys() & layout.columns.keys()):
            table.notes.append(f"{table.label}: {layout.note}")
        wide = self.is_panel and "asset" not in self.named and self._is_wide()
        value = self._wide_series() if wide else self._value_column()
        frame = self._parse(value, wide)
        vendor.apply_layout(frame, layout, self.file)
        if wide:
            frame = self._melt(frame)
        elif value is not None:
            frame = self._with_value(frame, value)
        table.frame = frame
        if self.is_panel:
            if self.stated_role is None and not frame["value"].min() >= 0 < frame["value"].median() - 0.5:
                table.role = "returns"
            if table.kind is None and table.role in ("returns", "factors") or self.role is ROLES["returns"]:
                table.kind = "return"
            self._settle_unit(frame)
            table.notes += units.restamp(frame, source.stamped or layout.stamped, table.role, table.label)
        elif table.role == "delistings" and "return" in frame:
            frame["return"] /= 100 if source.unit == "percent" and "return" not in self.percent else 1
        return table

    def _is_wide(self) -> bool:
        """Without an asset column, the columns are assets, or else the fields of one asset."""
        if self.layout.wide or self.named.keys() <= {"date"}:
            return not (len(self.sheets) > 1 and self.table.role == "signals" and len(self.others) == 1)
        return False

    def _wide_series(self) -> None:
        """Keep the columns of a wide table that its role and `column` ask for."""
        names = [column.name for column in self.others]
        rates = [name for name in names if key(name) in _RISK_FREE]
        if (
            self.table.role == "benchmark"
            and "Mkt-RF" in names
            and rates
            and self.source.column in (None, "Mkt")
        ):
            keep = ["Mkt-RF", rates[0]]
        elif self.source.column is not None:
            keep = [pick(self.source.column, names, "column", self.file)]
        elif self.table.role == "risk_free":
            keep = rates or names
        else:
            keep = [name for name in names if not (self.layout.self_financing and name in rates)]
        self.others = (
            [column for column in self.others if column.name in set(keep)] if keep != names else self.others
        )

    def _value_column(self) -> str | None:
        """Our name for the main column of a long table."""
        candidates = {
            column.name: name for name, column in self.named.items() if name not in ("date", "asset")
        }
        candidates |= {column.name: column.name for column in self.others}
        if self.source.column is not None:
            return candidates[pick(self.source.column, list(candidates), "column", self.file)]
        if not self.is_panel or (not self.role.values and self.table.role != "risk_free"):
            return None
        if found := [name for name in self.role.values if name in self.named]:
            return found[0]
        if len(self.others) == 1 and len(candidates) == 1:
            return self.others[0].name
        instead = "`prices:`" if self.role.values == ("return",) else "`returns:`"
        other_kind = self.named.keys() & {"return", "adj_close", "price", "close"}
        raise InputError(
            f"{self.file}: none of its columns ({', '.join(list(candidates)[:12])}) is known to hold "
            f"{self.table.role}. Name one with `column:`{f', or give the file as {instead}' if other_kind else ''}."
        )

    def _wanted(self, value: str | None, wide: bool) -> tuple[dict[str, Column], dict[str, Column]]:
        """The columns that must be numbers, and those that may turn out to be text."""
        required = {
            name: column for name, column in self.named.items() if name not in (*DATE_COLUMNS, *_LABELS)
        }
        optional = {column.name: column for column in self.others if column.name not in self.named}
        if len(optional) < len({column for column in self.others if column.name not in self.named}):
            for column in self.others:
                if column.name in optional and not column.cells.equals(optional[column.name].cells):
                    raise InputError(
                        f"{self.file} has two different columns named '{column.name}'. Keep one."
                    )
        if wide:
            return {}, optional
        if value in optional:
            required[value] = optional.pop(value)
        always = {value, *_ACTIONS, "delisting_return", "delisting_code", "return"}
        if self.source.fields is not None:
            names = {column.name: name for name, column in (required | optional).items()}
            names |= {name: name for name in (*required, *self.layout.formulas, *self.layout.sums)}
            self.kept = always | {
                names[pick(name, list(names), "fields", self.file)] for name in self.source.fields
            }
            return required, {name: column for name, column in optional.items() if name in self.kept}
        if not self.role.keeps_others:
            return {name: column for name, column in required.items() if name in always}, {}
        return required, optional

    kept: set[str | None] | None = None

    def _parse(self, value: str | None, wide: bool) -> pd.DataFrame:
        source, layout, facts = self.source, self.layout, self.table.facts
        day_first = layout.day_first if source.day_first is None else source.day_first
        dated = {name: column for name, column in self.named.items() if name in DATE_COLUMNS}
        cells: dict[str, np.ndarray | pd.Categorical]
        dates, form = parse_dates(dated, DateSettings(day_first, source.date_format, source.timezone))
        cells = dict(dates) | {name: self.named[name].labels() for name in _LABELS if name in self.named}
        facts += [f"dates: {form.replace(' %', '-%')}"] if form else []
        required, optional = self._wanted(value, wide)
        if self.table.role == "groups":
            cells |= {name: column.labels() for name, column in (required | optional).items()}
        else:
            mark = (
                source.decimal or layout.decimal or settle_decimal([*required.values(), *optional.values()])
            )
            facts += ["decimal mark: comma"] if mark == "," else []
            cells |= self._numbers(required, optional, mark, wide)
        if self.is_panel and not wide and "asset" not in cells and "members" not in cells:
            cells["asset"] = self._file_assets()
        used = [
            f"{name} from '{column.name}'"
            for name, column in self.named.items()
            if key(column.name) not in (key(name), "")
        ]
        facts += [f"columns: {', '.join(used)}"] if used else []
        return self._rows(pd.DataFrame(cells, copy=False))

    def _numbers(
        self, required: dict[str, Column], optional: dict[str, Column], mark: str, wide: bool
    ) -> dict[str, np.ndarray]:
        values, text = {}, []
        missing = {key(name): codes for name, codes in self.layout.missing.items()}
        for name, column in (required | optional).items():
            numbers = parse_numbers(
                column, mark, [*missing.get("", ()), *missing.get(key(name), ()), *self.source.missing]
            )
            filled = int(np.count_nonzero(~np.isnan(numbers.values))) if len(numbers.unreadable) else 0
            if not len(numbers.unreadable):
                values[name] = numbers.values
                self.percent |= {name} if numbers.percent else set()
            elif name in required or (
                filled
                and (
                    wide
                    or self.table.role in ("signals", "fundamentals")
                    and filled > 20 * len(numbers.unreadable)
                )
            ):
                column.refuse(numbers.unreadable[0], _not_a_number(numbers, mark))
            elif filled > len(numbers.unreadable):
                try:
                    column.refuse(
                        numbers.unreadable[0], ", which is not a number, so the column is left out."
                    )
                except InputError as error:
                    self.table.notes.append(str(error))
            else:
                text.append(name)
        self.table.facts += [f"left out as text: {', '.join(text)}"] if text else []
        if (
            self.layout.positions
            and np.mean(values["high"] < values["close"]) + np.mean(values["low"] > values["close"]) > 0.2
        ):
            raise InputError(
                f"{self.file}: its columns are not in Investing.com's order (date, close, open, high, low), and their "
                "names are not known. Name them with `columns: {date: ..., close: ...}`."
            )
        return values

    def _file_assets(self) -> pd.Categorical:
        names = [sheet.asset or clean(paths.stem(sheet.file)) for sheet in self.sheets]
        if self.source.name and len(names) == 1 and self.table.role not in ("signals", "fields"):
            names = [self.source.name]
        codes, assets = pd.factorize(pd.Index(names, dtype=str))
        return pd.Categorical.from_codes(
            codes.repeat([sheet.cells.num_rows for sheet in self.sheets]), assets
        )

    def _rows(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The rows that `where` asks for, without the empty ones."""
        keep = np.ones(len(frame), bool)
        by_name = {column.name: column for column in self.columns}
        filters = {name: self.layout.where[key(name)] for name in by_name if key(name) in self.layout.where}
        filters |= {
            pick(name, list(by_name), "where", self.file): list(map(str, allowed))
            for name, allowed in self.source.where.items()
        }
        for name, allowed in filters.items():
            keep &= by_name[name].labels().isin(allowed)
        if "delisted" in frame and filters:
            # CRSP blanks a security's descriptors on the row that carries its delisting return.
            keep |= (
                ~frame["delisted"].isin(["N", None]) & frame["asset"].isin(frame["asset"][keep].unique())
            ).to_numpy()
        for name in (
            {"date", "asset", "period_end"} & self.named.keys() if "start" not in self.named else ["asset"]
        ):
            if name in frame and (keyless := frame[name].isna().to_numpy() & keep).any():
                figures = frame.drop(columns=[] if "asset" in self.named else "asset", errors="ignore")
                if (
                    filled := keyless & figures.notna().any(axis=1).to_numpy()
                ).any() and not self.layout.holds == "fundamentals":
                    self.named[name].refuse(
                        filled.argmax(), ", but the row has other values. Fill it in or remove the row."
                    )
                if filled.any():
                    self.table.notes.append(
                        f"{self.file}: {filled.sum():,} rows have no {self.named[name].name} and are left out."
                    )
                keep &= ~keyless
        if not keep.any():
            raise InputError(
                f"{self.file} has no rows of data{' that pass `where`' if filters else ''}. Check the file."
            )
        return frame if keep.all() else frame[keep].reset_index(drop=True)

    def _melt(self, frame: pd.DataFrame) -> pd.DataFrame:
        dates = frame.pop("date").to_numpy()
        if frame.columns.empty:
            raise InputError(
                f"{self.file} has no column of numbers. Name the asset column, with `columns: {{asset: ...}}`, if it has one."
            )
        if self.percent and (
            plain := [name for name in frame if name not in self.percent and frame[name].any()]
        ):
            raise InputError(
                f"{self.file}: {min(self.percent)} has percent signs and {plain[0]} has none. Use one unit."
            )
        self.percent = {"value"} if self.percent else set()
        self.header_percent = all("%" in name for name in frame)
        if self.table.role == "benchmark" and len(frame.columns) == 2 and "Mkt-RF" in frame:
            frame = frame.sum(axis=1, skipna=False).to_frame("Mkt")
        if self.layout.holds == "returns":
            self.table.kind = "return"
        self.table.facts.append("shape: a column for each series")
        codes = np.tile(np.arange(frame.shape[1], dtype=np.int32), len(frame))
        assets = pd.Categorical.from_codes(codes, pd.Index(frame.columns, dtype=str), validate=False)
        return pd.DataFrame(
            {"date": dates.repeat(frame.shape[1]), "asset": assets, "value": frame.to_numpy().ravel()},
            copy=False,
        )

    header_percent = False

    def _with_value(self, frame: pd.DataFrame, value: str) -> pd.DataFrame:
        """`frame` with its main column as `value`, and only those others that can serve as fields."""
        table = self.table
        column = self.named.get(value) or next(column for column in self.others if column.name == value)
        table.facts.append(f"{table.role}: the column '{column.name}'")
        self.header_percent = "%" in column.name or "percent" in column.name.lower()
        self.percent = {"value"} if value in self.percent else set()
        table.kind = value if value in self.named else None
        if table.role in ("prices", "returns"):
            table.delistings, notes = vendor.take_delistings(frame, value)
            table.notes += [f"{table.label}: {note}" for note in notes]
        if value == "close" and self.layout.adjusted:
            table.kind = "adj_close"
        if (
            table.role == "prices"
            and value in ("close", "price")
            and "return" in frame
            and table.kind != "adj_close"
        ):
            table.notes.append(
                f"{table.label}: prices are the column '{column.name}'. Its own returns, which may be adjusted where that is not, are used only under `returns:`."
            )
        unused = {*_NOT_FIELDS, *([] if value == "close" else [value]), "value"}
        if table.kind in ("adj_close", "return") or table.role not in ("prices", "benchmark"):
            unused |= set(_ACTIONS)
        if self.kept is not None:
            unused |= set(frame) - self.kept - {"date", "asset"}
        return frame.drop(columns=list(unused), errors="ignore").assign(value=frame[value])

    def _settle_unit(self, frame: pd.DataFrame) -> None:
        table, source = self.table, self.source
        if "value" not in frame:
            return
        stated = source.unit or ("percent" if self.header_percent else self.layout.unit)
        table.unit = "decimal" if self.percent else stated
        if table.role == "benchmark" and table.kind is None:
            values = frame["value"]
            is_level = table.unit is None and values.min() >= 0 and values.median() > 0.5
            table.kind = "price" if is_level else "return"
        if table.kind != "return" and table.role not in ("weights", "risk_free") and source.unit is None:
            return
        if table.unit == "percent":
            frame["value"] /= 100
            if table.delistings is not None:
                table.delistings["return"] /= 100
            table.facts.append("unit: percent")
            table.unit = "decimal"
        elif table.unit is None and table.role == "weights":
            units.refuse_percent_weights(frame, self.file)
        elif table.unit is None and table.role != "risk_free":
            units.refuse_percent_returns(frame["value"].to_numpy(), vendor.gap_days(frame), self.file)


def _not_a_number(numbers: Numbers, mark: str) -> str:
    like = "a percentage like the rest of its column" if numbers.percent else f"a number like 1234{mark}5"
    return f", which is not {like}. Correct or empty the cell, or list it under `missing:`."
