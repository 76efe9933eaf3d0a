"""Markets, weights and holdings from files."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from btfactor.data.files import paths, units
from btfactor.data.files.actions import total_return_prices
from btfactor.data.files.reader import Table, read_table
from btfactor.data.files.spec import DataSpec, Source, Synthetic, validated
from btfactor.data.files.universe import universe_table
from btfactor.data.files.vendor import FIRST_DELISTING_CODE
from btfactor.data.fundamentals import Fundamentals
from btfactor.data.health import listed_names
from btfactor.data.market import VOLUME_FIELDS, Market
from btfactor.data.panels import pivot
from btfactor.data.synthetic import synthetic_factors, synthetic_market
from btfactor.errors import InputError

FilePath = str | os.PathLike[str]
_MAXIMUM_FIELD_CELLS = 1_000_000_000


def read_market(folder: FilePath = ".", /, **data: Any) -> Market:
    """A market from files. The keywords are those of the YAML `data:` block, relative to `folder`.

    read_market(prices="prices/", benchmark={"path": "indices.csv", "column": "JKSE"}, risk_free=0.03)
    """
    return load_market(validated(DataSpec, data), Path(folder))


def read_weights(path: FilePath, **settings: Any) -> pd.DataFrame:
    """Decimal target weights as dates x assets, from a wide or long file; NaN where none is given."""
    table = read_table(validated(Source, {"path": path, **settings}), "weights")
    return panels(table)["value"]


def read_holdings(path: FilePath, **settings: Any) -> pd.DataFrame:
    """A file's numeric columns by asset. Known ones are named `shares`, `amount`, `weight` and `price`."""
    table = read_table(validated(Source, {"path": path, **settings}), "holdings")
    frame = table.frame.astype({"asset": str}).set_index("asset")
    if frame.index.has_duplicates:
        raise InputError(
            f"{table.label}: {frame.index[frame.index.duplicated()][0]} has two rows. Add them up."
        )
    if frame.index[-1].lower() in ("total", "sum"):
        raise InputError(f"{table.label}: its last row, {frame.index[-1]}, is not a holding. Remove it.")
    return frame.select_dtypes("number")


def read_members(path: FilePath) -> list[str]:
    """Every asset that a universe file ever lists."""
    return list(listed_names(universe_table(read_table(validated(Source, {"path": path}), "universe"))))


def panels(table: Table) -> dict[str, pd.DataFrame]:
    """Each column of a long table as a tidy panel."""
    (dates, assets), count = table.frame[["date", "asset"]].nunique(), table.frame.shape[1] - 2
    if count > 1 and dates * assets * count > _MAXIMUM_FIELD_CELLS:
        raise InputError(
            f"{table.label}: {count} columns of {dates:,} dates by {assets:,} assets are over the limit of "
            f"{_MAXIMUM_FIELD_CELLS:,} cells. Keep fewer with `fields:` or `assets:`."
        )
    # The main column goes by its meaning while duplicates are checked, for the message's sake.
    name = "the " + (table.kind or table.role.removesuffix("s"))
    found = pivot(table.frame.rename(columns={"value": name}), table.label)
    return {"value" if column == name else column: panel for column, panel in found.items()}


class Loader:
    """Reads the files of a DataSpec. It keeps each table, for `btfactor check`."""

    def __init__(self, spec: DataSpec, folder: Path) -> None:
        self.spec, self.folder = spec, folder
        self.tables: list[Table] = []
        self.notes: list[str] = []
        self.sources: dict[str, str] = {}

    def market(self, main: Table | None = None) -> Market:
        """The market before screens. `main` is the prices or returns, if they are read already."""
        spec = self.spec
        if spec.synthetic is not None:
            return _synthetic(spec.synthetic)
        role = "prices" if spec.prices else "returns"
        main = self.record(main) if main else self.read(role)
        self.sources["returns"] = self.sources["prices"] = main.label
        fields = panels(main)
        main.frame = main.frame.iloc[:0]
        values = fields.pop("value")
        if main.kind != "return":
            values = self._adjusted(values, fields, main)
        self._forget_unreported_volume(fields, main.label)
        recognised = all(layout.self_financing for layout in main.layouts)
        # A field that was known on its dates is a signal, which does not wait for a period's end.
        bars, dated = (
            [each for each in spec.fields if (each.stamped == "end") is end] for end in (False, True)
        )
        options: dict[str, Any] = {
            "universe": universe_table(self.read("universe")) if spec.universe else None,
            "benchmark": self._benchmark(values.columns),
            "risk_free": self._risk_free(),
            "fields": fields | self._named_panels("fields", bars),
            "signals": self._named_panels("fields", dated) | self._named_panels("signals", spec.signals),
            "factors": self._factors(values.columns),
            "groups": self._groups(),
            "delistings": self._delistings(main),
            "fundamentals": self._fundamentals(),
            "self_financing": recognised if spec.self_financing is None else spec.self_financing,
            "frequency": spec.frequency,
            "calendar": spec.calendar,
        }
        build = Market.from_returns if main.kind == "return" else Market.from_prices
        return build(values, **options, sources=self.sources, notes=list(dict.fromkeys(self.notes)))

    def read(self, role: str, source: Source | None = None) -> Table:
        return self.record(read_table(source or getattr(self.spec, role), role, self.folder))

    def record(self, table: Table) -> Table:
        self.tables.append(table)
        self.notes += table.notes
        self.sources[table.role] = table.label
        return table

    def _adjusted(self, prices: pd.DataFrame, fields: dict[str, pd.DataFrame], table: Table) -> pd.DataFrame:
        actions, label = fields, table.label
        if self.spec.actions and table.role == "prices":
            if table.kind == "adj_close" or fields.keys() & {"dividend", "split_ratio"}:
                raise InputError(
                    f"{label} has adjusted prices or actions of its own, so `actions` would count twice. "
                    "Remove them, or choose a raw price with `column:`."
                )
            given = self.read("actions")
            actions, label = panels(given), f"{label} with {given.label}"
            if not actions.keys() & {"dividend", "split_ratio"}:
                raise InputError(
                    f"{given.label} has no dividend or split_ratio column. Name them with `columns:`."
                )
            if not prices.columns.isin(names := given.frame["asset"].unique()).any():
                raise InputError(
                    f"{given.label} has actions of {names[0]}, and {table.label} prices of "
                    f"{prices.columns[0]}, with no asset in both. Use the same names, or set `name:`."
                )
        if not actions.keys() & {"dividend", "split_ratio"}:
            return prices
        table.facts.append("dividends and splits are compounded into the prices")
        return total_return_prices(prices, actions.get("dividend"), actions.get("split_ratio"), label)

    def _forget_unreported_volume(self, fields: dict[str, pd.DataFrame], label: str) -> None:
        """Vendors write a volume of 0 on every row of an index or a currency."""
        for name in fields.keys() & set(VOLUME_FIELDS):
            if np.nansum(volume := fields[name].to_numpy()) == 0 and (volume == 0).any():
                del fields[name]
                self.notes.append(f"{label}: {name} is 0 throughout, and is taken as unknown.")

    def _series(self, table: Table, found: dict[str, pd.DataFrame]) -> pd.Series:
        panel = found["value"]
        if panel.shape[1] != 1:
            raise InputError(
                f"{table.label} has {panel.shape[1]} series ({', '.join(panel.columns[:8])}), and "
                f"{table.role} is one. Choose it with `column:`, or with `assets:` in a long table."
            )
        return panel.iloc[:, 0].dropna()

    def _benchmark(self, assets: pd.Index) -> pd.Series | str | None:
        if not isinstance(self.spec.benchmark, Source):
            return self.spec.benchmark
        if (written := self.spec.benchmark.path[0]) in assets and not (self.folder / written).exists():
            raise InputError(
                f"benchmark: {written} is an asset, not a file. Write `benchmark: {{path: FILE, assets: "
                f"[{written}]}}`, with the file that holds it."
            )
        table = self.read("benchmark")
        found = panels(table)
        series = self._series(table, found)
        if series.name == "Mkt-RF":
            self.notes.append(
                f"{table.label}: Mkt-RF leaves out the risk-free rate. `column: Mkt` includes it."
            )
        if table.kind == "return":
            return series
        levels = self._adjusted(found["value"], found, table).iloc[:, 0].dropna()
        # A market tells levels from returns by their size.
        return levels / levels.median() if 0 < levels.median() < 1 else levels

    def _risk_free(self) -> pd.Series | float | None:
        source = self.spec.risk_free
        if not isinstance(source, Source):
            return source
        table = self.read("risk_free")
        rates, layout = self._series(table, panels(table)), table.layouts[0]
        rate = source.rate or layout.rate
        returns, notes = units.risk_free_returns(rates, table.unit, rate, table.label, layout.actual_360)
        self.notes += notes
        return returns

    def _factors(self, assets: pd.Index) -> pd.DataFrame | None:
        if self.spec.factors is None:
            return None
        table = self.read("factors")
        factors = panels(table)["value"]
        # CMA is both a Fama-French factor and Comerica.
        renamed = {name: f"{name} factor" for name in factors.columns.intersection(assets)}
        self.notes += [
            f"{old} is also an asset, so the factor is called '{new}'." for old, new in renamed.items()
        ]
        return factors.rename(columns=renamed)

    def _named_panels(self, role: str, sources: list[Source]) -> dict[str, pd.DataFrame]:
        named: dict[str, pd.DataFrame] = {}
        for source in sources:
            table = self.read(role, source)
            found = panels(table)
            if not found:
                raise InputError(f"{table.label} has no column of numbers. Check the file.")
            if "value" in found or (source.name and len(found) == 1):
                default = source.column or paths.stem(Path(source.path[0]).name)
                found[source.name or default] = found.pop("value" if "value" in found else next(iter(found)))
            elif source.name:
                raise InputError(
                    f"{table.label}: which of {', '.join(found)} is {source.name}? Set `column:`."
                )
            if repeated := found.keys() & named.keys():
                raise InputError(
                    f"{table.label}: two {role} are called '{min(repeated)}'. Give one a `name:`."
                )
            named |= found
        return named

    def _groups(self) -> pd.DataFrame | None:
        if self.spec.groups is None:
            return None
        table = self.read("groups")
        if "date" in table.frame:
            raise InputError(
                f"{table.label}: groups cannot change by date. Give one row for each asset, with no date."
            )
        return table.frame.astype(object)

    def _delistings(self, main: Table) -> pd.DataFrame | None:
        if self.spec.delistings is None:
            return main.delistings
        table = self.read("delistings")
        frame = table.frame
        if "delisting_code" in frame:
            frame = frame[~(frame.pop("delisting_code") < FIRST_DELISTING_CODE)]
        if (own := main.delistings) is None:
            if any(layout.includes_delisting for layout in main.layouts):
                raise InputError(
                    f"{main.label} holds delisting returns and does not say which, so {table.label} could "
                    "count them twice. Add the column DlyDelFlg or MthDelFlg, or remove `delistings`."
                )
            return frame
        # The second file supplies only the returns that the first lacks.
        frame = frame[~frame["asset"].isin(own.dropna(subset="return")["asset"])]
        return pd.concat([own[~own["asset"].isin(frame["asset"])], frame])

    def _fundamentals(self) -> Fundamentals | None:
        source = self.spec.fundamentals
        if source is None:
            return None
        table = self.read("fundamentals")
        settings = source.model_dump(
            include={"lag_months", "max_age_months", "period_months"}, exclude_none=True
        )
        if table.layouts[0].max_age_months and "available_at" not in source.columns:
            settings.setdefault("max_age_months", table.layouts[0].max_age_months)
        return Fundamentals(table.frame.dropna(axis=1, how="all"), **settings, source=source.label)


def _synthetic(spec: Synthetic) -> Market:
    arguments = spec.arguments()
    if spec.kind == "stocks":
        return synthetic_market(**arguments)
    if "assets" in arguments:
        arguments["factors"] = arguments.pop("assets")
    return synthetic_factors(**arguments)


def load_market(spec: DataSpec, folder: Path) -> Market:
    """The market that `spec` describes. Its notes include the flaws in the data that bear on a run."""
    market = Loader(spec, folder).market()
    market = market.replace(notes=(*market.notes, *market.flaws), examined=True, listed=None)
    return spec.screens.apply(market) if spec.screens else market
