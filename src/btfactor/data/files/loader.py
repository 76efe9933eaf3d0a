"""From the files of a `data:` block to the tables that a Market is made of."""

from pathlib import Path
from typing import Any

import pandas as pd

from btfactor.data.assembly.instruments import by_asset, with_stated
from btfactor.data.files import paths, units
from btfactor.data.files.delistings import book_partial_months, joined_delistings
from btfactor.data.files.reader import read_table
from btfactor.data.files.spec import (
    BenchmarkWeights,
    DataSpec,
    FundamentalsSource,
    RatesSource,
    Source,
    Synthetic,
)
from btfactor.data.files.table import FileTable, dated_columns, panels, timed_columns
from btfactor.data.files.universe import universe_table
from btfactor.data.fundamentals.accounts import CONSERVATIVE_LAG_MONTHS, months_after
from btfactor.data.fundamentals.published import Fundamentals
from btfactor.data.market import Market
from btfactor.data.names import require_match, spelt_as
from btfactor.data.notes import collecting, note
from btfactor.data.restated import SPLIT_FIELDS, UNADJUSTED_CLOSE
from btfactor.data.synthetic import synthetic_factors, synthetic_futures, synthetic_market
from btfactor.data.vendors.actions import adjusted_prices
from btfactor.data.vendors.layouts import ACTIONS, PRICES, REFERENCES, key, spellings
from btfactor.errors import InputError

_TWO_EXCHANGES = " If two exchanges use that name, set `suffix` on one's file."


class Loader:
    """Reads the files of a DataSpec. It keeps each table, for `btfactor check`."""

    def __init__(self, spec: DataSpec, folder: Path) -> None:
        self.spec = spec
        self.folder = folder
        self.tables: list[FileTable] = []
        self.sources: dict[str, str] = {}
        self.stamped: dict[str, str] = {}
        self.dated_fields: list[str] = []
        self.restated: set[str] = set()
        self.quoted_dates = pd.DatetimeIndex([])
        """With a `calendar`: the main table's dates that have a value, sessions or not."""

    def market(self, main: FileTable | None = None) -> Market:
        """The market before screens. `main` is the prices or returns, if they are read already."""
        if self.spec.synthetic is not None:
            return _synthetic(self.spec.synthetic)
        with collecting() as notes:
            market = self._market(main)
        return market.replace(notes=(*notes, *market.notes))

    def _market(self, main: FileTable | None) -> Market:
        spec = self.spec
        futures = {role: self.read(role, source).frame for role, source in spec.futures or () if source}
        roots = futures["contracts"]["asset"].cat.categories if futures else pd.Index([], dtype=str)
        if not (spec.prices or spec.returns):
            self.sources["returns"] = self.sources["prices"] = self.sources["contracts"]
            self.quoted_dates = pd.DatetimeIndex(futures["contracts"]["date"].unique()).sort_values()
            return Market.from_futures(**futures, **self._options(None, roots, {}))
        main = self.record(main) if main else self.read("prices" if spec.prices else "returns")
        self.sources["returns"] = self.sources["prices"] = main.label
        fields = panels(main, _TWO_EXCHANGES if len(main.source.path) > 1 else "")
        main.frame = main.frame.iloc[:0]
        values = fields.pop("value")
        if spec.calendar:
            self.quoted_dates = values.index[values.notna().any(axis=1)]
        if main.kind != "return":
            values = self._adjusted(values, fields, main)
        recognised = main.kind == "return" and all(layout.self_financing for layout in main.layouts)
        if recognised and spec.self_financing is None and not main.layout.holds:
            note(
                f"{main.label}: going by the text above its header, its returns are self-financing. Set "
                "`self_financing: false` if they include interest on cash."
            )
        if _is_restated(main):
            self.restated = {"prices", *fields.keys() & SPLIT_FIELDS}
        build = Market.from_returns if main.kind == "return" else Market.from_prices
        return build(
            values,
            **self._options(main, values.columns.append(roots), fields),
            futures=futures or None,
            delistings=self._delistings(main, values),
            self_financing=recognised if spec.self_financing is None else spec.self_financing,
        )

    def _options(
        self, main: FileTable | None, assets: pd.Index, fields: dict[str, pd.DataFrame]
    ) -> dict[str, Any]:
        """The inputs that any market takes. `fields` are those of its main table."""
        spec = self.spec
        fields |= self._named_panels("fields", spec.fields)
        signals = self._named_panels("signals", spec.signals)
        # A field that was known on its dates is a signal, which does not wait for a period's end.
        signals = {name: fields.pop(name) for name in self.dated_fields} | signals
        return {
            "universe": spec.universe and universe_table(self.read("universe")),
            "benchmark": self._benchmark(assets),
            "risk_free": self._risk_free(),
            "fields": fields,
            "signals": signals,
            "series": self._market_wide(spec.series),
            "factors": spec.factors and panels(self.read("factors"))["value"],
            "groups": spec.groups and groups_of(self._about(assets, "groups")),
            "instruments": self._instruments(main, assets),
            "currency": spec.currency,
            "benchmark_currency": spec.benchmark.currency if isinstance(spec.benchmark, Source) else None,
            "fx": spec.fx and self._rates(spec.fx),
            "fundamentals": spec.fundamentals
            and fundamentals_of(self._about(assets, "fundamentals"), spec.fundamentals),
            "restated": sorted(self.restated),
            "frequency": spec.frequency,
            "calendar": spec.calendar,
            "bars_per_year": spec.bars_per_year,
            "stamped": self.stamped,
            "sources": self.sources,
        }

    def read(self, role: str, source: Source | None = None, like: str | None = None) -> FileTable:
        """`like` is the role by whose rules the table is read, where that is not its own."""
        table = read_table(source or getattr(self.spec, role), like or role, self.folder)
        table.role = role
        return self.record(table)

    def _about(self, assets: pd.Index, role: str) -> FileTable:
        """A table of facts about `assets`. It often has several ids, of which another may be the market's."""
        table = self.read(role)
        try:
            require_match(spelt_as(table.assets, assets), assets, table.label)
        except InputError as error:
            raise InputError(f"{error} If another column has them, set `columns: {{asset: ...}}`.") from None
        return table

    def record(self, table: FileTable) -> FileTable:
        self.tables.append(table)
        self.sources[table.role] = table.label
        if table.stamped and table.role in ("prices", "returns", "universe", "benchmark", "factors", "fx"):
            self.stamped[table.role] = table.stamped
        return table

    def _adjusted(
        self, prices: pd.DataFrame, fields: dict[str, pd.DataFrame], table: FileTable
    ) -> pd.DataFrame:
        events = dict(fields)
        for name in REFERENCES:
            fields.pop(name, None)
        label = table.label
        if self.spec.actions and table.role == "prices":
            if table.kind == "adj_close" or fields.keys() & ACTIONS:
                raise InputError(
                    f"{label} has adjusted prices or actions of its own, so `actions` would count twice. "
                    "Remove `actions`. If the file has a raw price, choose it with `column:` and "
                    "`adjusted: false`."
                )
            events = self._actions(prices.columns, table)
            label += f" with {self.sources['actions']}"
        if events.keys() & ACTIONS:
            table.facts.append("dividends and splits are compounded into the prices")
        return adjusted_prices(prices, events, label, known_raw=table.source.adjusted is False)

    def _actions(self, assets: pd.Index, prices: FileTable) -> dict[str, pd.DataFrame]:
        given = self.read("actions")
        given.rename_assets(lambda names: spelt_as(names, assets))
        events = panels(given)
        if not events.keys() & ACTIONS:
            raise InputError(
                f"{given.label} has no dividend or split_ratio column. Name them with `columns:`."
            )
        if not assets.isin(names := given.frame["asset"].unique()).any():
            raise InputError(
                f"{given.label} has actions of {names[0]}, and {prices.label} prices of {assets[0]}, with no "
                "asset in both. Use the same names, or set `name:`."
            )
        if twice := set(names).intersection(prices.adjusted):
            raise InputError(
                f"{prices.label} has adjusted prices of {min(twice)}, so its actions in {given.label} would "
                "count twice. Remove those rows, or keep the other assets' with `assets:`."
            )
        return events

    def _series(self, table: FileTable, found: dict[str, pd.DataFrame]) -> pd.Series:
        panel = found["value"]
        if panel.shape[1] != 1:
            raise InputError(
                f"{table.label} has {panel.shape[1]} series ({', '.join(panel.columns[:8])}), and "
                f"{table.role} is one. Choose it with `column:`, or with `assets:` in a long table."
            )
        return panel.iloc[:, 0].dropna()

    def _benchmark(self, assets: pd.Index) -> pd.Series | dict[str, pd.DataFrame] | str | None:
        if isinstance(self.spec.benchmark, BenchmarkWeights):
            table = self.read("benchmark", self.spec.benchmark.weights, like="benchmark_weights")
            return {"weights": dated_columns(table)["value"]}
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
            note(f"{table.label}: Mkt-RF leaves out the risk-free rate. `column: Mkt` includes it.")
        if table.kind == "return":
            return series
        levels = self._adjusted(found["value"], found, table).iloc[:, 0].dropna()
        # A market tells levels from returns by their size.
        return levels / levels.median() if 0 < levels.median() < 1 else levels

    def _risk_free(self) -> pd.Series | float | None:
        if not isinstance(self.spec.risk_free, Source):
            return self.spec.risk_free
        table = self.read("risk_free")
        return units.risk_free_returns(self._series(table, panels(table)), table)

    def _named_panels(self, role: str, sources: list[Source]) -> dict[str, pd.DataFrame]:
        named: dict[str, pd.DataFrame] = {}
        for source in sources:
            table = self.read(role, source)
            label = table.label
            if not (found := dated_columns(table)):
                raise InputError(f"{label} has no column of numbers. Check the file.")
            if "value" in found or (source.name and len(found) == 1):
                default = source.column or paths.stem(Path(source.path[0]).name)
                found[source.name or default] = found.pop("value" if "value" in found else next(iter(found)))
            elif source.name:
                raise InputError(f"{label}: which of {', '.join(found)} is {source.name}? Set `column:`.")
            if _is_restated(table):
                self.restated |= found.keys() & SPLIT_FIELDS
            elif "close" in found and "close" in self.restated:
                found[UNADJUSTED_CLOSE] = found.pop("close")
            self._add(found, named, table)
            if role == "fields" and (source.stamped == "end" or "available_at" in table.frame):
                self.dated_fields += found
        return named

    def _add(self, found: dict[str, pd.DataFrame], named: dict[str, pd.DataFrame], table: FileTable) -> None:
        if repeated := found.keys() & named.keys():
            raise InputError(
                f"{table.label}: two {table.role} are called '{min(repeated)}'. Give one a `name:`."
            )
        named |= found
        self.stamped |= dict.fromkeys(found, table.stamped) if table.stamped else {}

    def _market_wide(self, sources: list[Source]) -> dict[str, pd.DataFrame]:
        named: dict[str, pd.DataFrame] = {}
        for source in sources:
            table = self.read("series", source, like="signals")
            self._add(_series_in(table), named, table)
        if sources:
            self.sources["series"] = " and ".join(dict.fromkeys(source.label for source in sources))
        return named

    def _instruments(self, main: FileTable | None, assets: pd.Index) -> pd.DataFrame | None:
        """The table of instruments, whose gaps the main files and their settings fill."""
        if main is None or main.instruments is None:
            return self.spec.instruments and self._about(assets, "instruments").frame
        if self.spec.instruments is None:
            self.sources["instruments"] = main.label
            return main.instruments
        table = self._about(assets, "instruments")
        return with_stated(by_asset(table.frame, assets, table.label), main.instruments, table.label)

    def _rates(self, source: RatesSource) -> pd.DataFrame:
        table = self.read("fx", like="signals")
        if source.per is not None:
            table.rename_assets(lambda names: source.per + names)
        found = dated_columns(table)
        if "value" not in found and len(found) != 1:
            raise InputError(f"{table.label}: which of {', '.join(found)} is the rate? Set `column:`.")
        return found.get("value", next(iter(found.values())))

    def _delistings(self, main: FileTable, values: pd.DataFrame) -> pd.DataFrame | None:
        delistings = main.delistings
        if self.spec.delistings is not None:
            given = self.read("delistings")
            given.rename_assets(lambda names: spelt_as(names, values.columns))
            delistings = joined_delistings(main, given, values)
        if delistings is not None and "partial_return" in delistings:
            book_partial_months(values, delistings, main)
        return delistings


def _is_restated(table: FileTable) -> bool:
    source = table.source
    if source.restated is not None:
        return source.restated
    adjusted = (
        any(layout.adjusted for layout in table.layouts) if source.adjusted is None else source.adjusted
    )
    return adjusted or any(layout.restated for layout in table.layouts)


def _series_in(table: FileTable) -> dict[str, pd.DataFrame]:
    """Each series of a table under its own name, or else the one that its `name` is for."""
    columns = timed_columns(table)
    assets = table.frame["asset"].unique()
    if not columns:
        raise InputError(f"{table.label} has no column of numbers. Check the file.")
    if len(assets) == 1 and "value" not in columns:
        found = columns
    elif len(columns) == 1 or "value" in columns:
        long = columns.get("value", next(iter(columns.values())))
        found = {str(asset): rows for asset, rows in long.groupby("asset", sort=False)}
    else:
        raise InputError(
            f"{table.label} has {len(columns)} columns for each of {len(assets)} assets. Choose with "
            "`column:` and `assets:`, or give it under `signals`."
        )
    if (name := table.source.name) is None:
        return found
    # The file of an index's bars stands for its close.
    closes = [each for price in PRICES for each in found if key(each) in spellings("bars", price)]
    chosen = list(found) if len(found) == 1 else [name] if name in found else closes
    if not chosen:
        raise InputError(
            f"{table.label}: which of {', '.join(list(found)[:8])} is {name}? Set `column:`, or `assets:` "
            "in a long table."
        )
    table.facts.append(f"{name}: the series '{chosen[0]}'")
    return {name: found[chosen[0]]}


def groups_of(table: FileTable) -> pd.DataFrame:
    groups = table.frame.drop(columns="date", errors="ignore").drop_duplicates()
    if "date" in table.frame and len(changed := groups["asset"][groups["asset"].duplicated()]):
        raise InputError(
            f"{table.label}: {changed.iloc[0]} has two rows that differ, and groups cannot change by date. "
            "Keep one date with `where:`, or list the columns that are no groups under `ignore:`."
        )
    return groups.astype(object)


def fundamentals_of(table: FileTable, source: FundamentalsSource) -> Fundamentals:
    settings = source.model_dump(
        include={"lag_months", "max_age_months", "period_months", "amounts"}, exclude_none=True
    )
    if table.layout.max_age_months and "available_at" not in source.columns:
        settings.setdefault("max_age_months", table.layout.max_age_months)
    frame = table.frame.dropna(axis=1, how="all")
    if table.layout.dated_by_earnings and "available_at" in frame and "available_at" not in source.columns:
        due = months_after(frame["period_end"], settings.setdefault("lag_months", CONSERVATIVE_LAG_MONTHS))
        # A date on or before the period's end stays, to be recognised as a placeholder.
        early = frame["available_at"].between(frame["period_end"], due, inclusive="neither")
        frame["available_at"] = frame["available_at"].mask(early, due)
    return Fundamentals(frame, **settings, source=source.label)


def _synthetic(spec: Synthetic) -> Market:
    arguments = spec.arguments()
    if spec.kind == "stocks":
        return synthetic_market(**arguments)
    if spec.kind == "futures":
        return synthetic_futures(**arguments)
    if "assets" in arguments:
        arguments["factors"] = arguments.pop("assets")
    return synthetic_factors(**arguments)
