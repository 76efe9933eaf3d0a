"""A broker's holdings as the ledger counts them: currency per asset, and cash."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from btfactor.api.settings import Date
from btfactor.data.files.spec import Source
from btfactor.data.files.statements.positions import CURRENCIES, holdings_of, is_cash
from btfactor.data.files.statements.symbols import Symbols, is_isin, read_symbols, their_symbols
from btfactor.data.market import Market
from btfactor.data.prices import exchange_rates, has_prices, last_quotes, require_quoted_prices
from btfactor.data.vendors.brokers import common_names, find_columns
from btfactor.errors import InputError, did_you_mean
from btfactor.ledger.checks import require_number
from btfactor.ledger.hedge import FORWARD, is_forward
from btfactor.validation import validated
from btfactor.words import day
from btfactor.workflow.orders.agreement import compare_prices
from btfactor.workflow.orders.rolls import held_contracts, in_other_contracts

_SIZES = ["shares", "amount", "weight"]
_US_EXCHANGES = ("XNYS", "XNAS", "NYSE", "NASDAQ", "XASE", "ARCX", "BATS")
# The broker's prices may be a session later than the data's.
_SAME_EQUITY = 0.05


class Request(NamedTuple):
    """The arguments of `orders` that describe the day."""

    holdings: str | Path | pd.DataFrame | None
    date: Date | None
    cash: float | None
    equity: float | None
    rebalance: bool
    file_options: Mapping[str, Any]
    symbols: Symbols | None
    max_order: float | None
    max_turnover: float | None


class Account(NamedTuple):
    """Currency along the market's assets, with the value per share behind it (NaN if there is none)."""

    positions: np.ndarray
    prices: np.ndarray
    cash: float
    equity: float
    unknown: list[str]
    """Holdings that are not in the data. They are no part of `equity`."""
    shares: np.ndarray
    """As the broker gave them, along the market's assets. NaN for a holding given by amount or weight."""
    symbols: dict[str, str]
    """The broker's symbol for each asset that it names otherwise."""
    source: str
    """What messages call the holdings."""
    is_past: bool
    """Whether the data goes on beyond its day, so that its orders can no longer be sent."""
    notes: list[str]
    contracts: Mapping[str, int] = {}
    """By future, where the holdings say: the contract, as in 202403."""
    forwards: Mapping[str, float] = {}
    """The notional values of those that are listed, by name."""


def account_currency(market: Market) -> str | None:
    """The one that the data declares, or dollars on an American exchange."""
    return market.currency or ("USD" if market.clock.exchange in _US_EXCHANGES else None)


@contextmanager
def naming_the_option(caveat: str = "") -> Iterator[None]:
    """Where the remedy for a broker's file is a setting, say how a command takes it."""
    try:
        yield
    except InputError as error:
        if not re.search(r"`(\w+:.*|ignore|columns|where|table)`", str(error)):
            raise
        raise InputError(
            f"{error} Put a setting in quotes after --file-setting, or in Python in `file_settings`.{caveat}"
        ) from None


def _has_asset_column(frame: pd.DataFrame) -> bool:
    """If not, its index names the assets."""
    is_named = bool(find_columns(list(map(str, frame)), common_names()["asset"]))
    return "asset" in frame or frame.index.nlevels > 1 or (is_named and frame.index.dtype.kind == "i")


def read_positions(
    holdings: str | Path | pd.DataFrame | None,
    symbols: Mapping[str, str],
    market: Market,
    options: Mapping[str, Any],
) -> tuple[pd.DataFrame, list[str]]:
    """A table by asset with all the known columns, and the labels of its cash."""
    frame = None
    if isinstance(holdings, pd.DataFrame):
        frame = holdings if _has_asset_column(holdings) else holdings.rename_axis("asset")
        frame = frame if len(frame) else pd.DataFrame(columns=["asset", "shares"])
    elif not isinstance(holdings, str | Path):
        raise InputError("holdings: give a file, or a table by asset with shares, amount or weight.")
    source = validated(Source, {**options, "path": holdings if frame is None else "holdings"})
    table, labels = holdings_of(source, symbols, set(market.assets), frame)
    numbers = table.reindex(columns=[*_SIZES, "price"]).astype(float)
    return numbers.join(table.reindex(columns=[*CURRENCIES, "contract"]).astype(object).fillna("")), labels


def _rates(table: pd.DataFrame, market: Market, bar: int, source: str) -> dict[str, float]:
    """What one unit of each currency is worth in the data's: by the data's rates, or else the file's own."""
    known = table[table.index.isin(market.assets) & (table["currency"] != "")]
    quoted_in = list(known["currency"].unique())
    if market.currency is None and quoted_in[1:]:
        raise InputError(
            f"{source} has prices in {' and '.join(quoted_in)}, which the data takes for one currency. Set "
            "data.currency, data.instruments and data.fx."
        )
    home = market.currency or next(iter(quoted_in), account_currency(market))
    if home is None:
        return dict.fromkeys(["", *table["amount_currency"][:1]], 1.0)
    converted = known[(known["currency"] == home) & (known["amount"].abs() > 0)]
    implied = converted["shares"] * converted["price"] / converted["amount"]
    rates = implied.groupby(converted["amount_currency"]).median().dropna().to_dict()
    rates |= {code: rate for code, rate in exchange_rates(market, bar).items() if np.isfinite(rate)}
    return rates | {"": 1.0, home: 1.0}


def _listed_cash(rows: pd.DataFrame, rates: Mapping[str, float], source: str) -> float | None:
    rows = rows.dropna(subset="amount")
    for row in rows[~rows["amount_currency"].isin(rates) & (rows["amount"] != 0)].itertuples():
        raise InputError(
            f"{source} has cash of {row.amount:,.2f} {row.amount_currency}, for which the data has no rate. "
            "Give all the cash in the data's currency, with --cash."
        )
    return float((rows["amount"] * rows["amount_currency"].map(rates)).sum()) if len(rows) else None


def _forwards(rows: pd.DataFrame, rates: Mapping[str, float], source: str) -> dict[str, float]:
    values = rows["shares"] * [rates.get(name.removesuffix(FORWARD), math.nan) for name in rows.index]
    for name in values.index[values.isna()]:
        raise InputError(
            f"{source}: {name} needs a rate in the data, and as `shares` the units of its currency. "
            "Those that are sold are negative."
        )
    return dict(zip(values.index, values, strict=True))


def _refuse_misread(table: pd.DataFrame, market: Market, has_symbols: bool, source: str) -> None:
    unpaid = table.index.isin(market.assets[~market.funded])
    for row in table[(table["shares"] > 0) & (table["amount"] < 0) & ~unpaid].itertuples():
        raise InputError(
            f"{source}: {row.Index} has {row.shares:,g} shares, worth {row.amount:,.2f}. If it is short, "
            "make the shares negative, or add a column `side`."
        )
    for name in table.index[(table["price"] <= 0) & table.index.isin(market.assets) & (table["shares"] != 0)]:
        raise InputError(f"{source}: {name} has a price that is not above 0. Correct it.")
    by_isin = len(table) and all(map(is_isin, table.index))
    if by_isin and not has_symbols and not any(map(is_isin, market.assets)):
        raise InputError(
            f"{source} names its holdings by ISIN, such as {table.index[0]}, and the data does not. Give "
            "--symbols, a file with the columns symbol and asset."
        )


def _amounts(
    table: pd.DataFrame, prices: pd.Series, rates: Mapping[str, float], equity: float | None
) -> pd.Series:
    """Each holding's value in the data's currency; NaN where there is none to be had."""
    amounts = table["shares"] * prices.reindex(table.index)
    # A bond's price is in percent, and an option's is for one of many shares, so a value comes before it.
    amounts = amounts.fillna(table["amount"] * table["amount_currency"].map(rates).astype(float))
    amounts = amounts.fillna(table["shares"] * table["price"] * table["currency"].map(rates).astype(float))
    return amounts.fillna(table["weight"] * (math.nan if equity is None else equity))


def _tied_up(unknown: pd.DataFrame, values: pd.Series, in_shares: bool, market: Market, source: str) -> float:
    """The value of the holdings that the data lacks. Sizing on it would buy more than the cash pays for."""
    for name in unknown.index[values.isna()]:
        raise InputError(
            f"{source}: '{name}' is not in the data, so its part of --equity is not known. Add a column "
            f"`price` or `amount`, or give the cash instead. {did_you_mean(name, market.assets)}"
        )
    for name in unknown.index[(unknown["shares"].isna() & in_shares) | (unknown["price"] == 1)]:
        raise InputError(
            f"{source}: '{name}' is not in the data, and looks like cash. If it is, map it to the asset cash "
            "with --symbols. If not, give --cash in place of --equity."
        )
    return float(values.sum())


def read_account(request: Request, market: Market, bar: int) -> Account:
    """Value the holdings at the close of `bar`. The rest of the account is their cash, `cash` or `equity`."""
    cash = request.cash
    equity = request.equity
    source = str(request.holdings) if isinstance(request.holdings, str | Path) else "holdings"
    names = read_symbols(request.symbols)
    with naming_the_option():
        listed, labels = read_positions(request.holdings, names, market, request.file_options)
    cash_rows = np.array([is_cash(name) and name not in market.assets for name in listed.index], bool)
    forward_rows = np.array([is_forward(name) for name in listed.index], bool)
    table = listed[~cash_rows & ~forward_rows]
    _refuse_misread(table, market, bool(names), source)
    rates = _rates(listed, market, bar, source)
    notes = []
    if cash is not None and equity is not None:
        raise InputError("--cash and --equity say the same thing in two ways. Give one.")
    if cash is None:
        cash = _listed_cash(listed[cash_rows], rates, source)
        if [label.lower() for label in labels] not in ([], ["cash"]) and cash is not None:
            notes.append(f"Counted as cash, {cash:,.2f} in all: {', '.join(labels)}.")
    elif cash_rows.any():
        notes.append(f"--cash takes the place of the cash in {source}.")
    if cash is None and equity is None:
        raise InputError(
            f"{source}: orders are sized on the whole account, so give exactly one of a row named cash, "
            "--cash and --equity."
        )
    if equity is not None:
        require_number(equity, "equity", 1e-9)

    is_past = bar < len(market.dates) - 1
    if is_past and has_prices(market):
        require_quoted_prices(market, "An order on a date before the data's last")
    quotes = last_quotes(market, bar)
    contracts = held_contracts(table["contract"][table["shares"] != 0], market, source)
    notes += compare_prices(
        table.drop(in_other_contracts(contracts, market, bar), errors="ignore"), quotes, market, bar, source
    )
    their_prices = table["price"] * table["currency"].map(rates).astype(float)
    prices = (quotes * market.point_values(bar)).fillna(their_prices)
    amounts = _amounts(table, prices, rates, equity)
    is_known = table.index.isin(market.assets)
    is_held = table[_SIZES].any(axis=1)
    for name in table.index[amounts.isna() & is_held & is_known]:
        remedy = "Add a column `price`, or `amount`." if pd.isna(table["weight"][name]) else "Give --equity."
        raise InputError(f"{source}: the value of {name} cannot be worked out. {remedy}")
    positions = amounts.reindex(market.assets).fillna(0.0).to_numpy()
    invested = float(positions[market.funded].sum())
    unknown = table[is_held & ~is_known]

    if cash is None:
        assert equity is not None
        in_shares = bool(table["shares"].notna().any())
        cash = equity - invested - _tied_up(unknown, amounts[unknown.index], in_shares, market, source)
    require_number(cash, "cash", -math.inf)
    whole = invested + cash + float(amounts[unknown.index].sum())
    if equity is not None and not math.isclose(whole, equity, rel_tol=_SAME_EQUITY):
        raise InputError(
            f"{source} comes to {whole:,.2f} with its cash at the close of {day(market.dates[bar])}, and "
            f"--equity is {equity:,.2f}. Correct one, or leave --equity out."
        )
    require_number(invested + cash, f"{source}: the account's equity", 1e-9)
    return Account(
        positions=positions,
        prices=prices.to_numpy(),
        cash=float(cash),
        equity=float(invested + cash),
        unknown=unknown.index.tolist(),
        shares=table["shares"].reindex(market.assets).mask(positions == 0, 0.0).to_numpy(),
        symbols=their_symbols(names),
        source=source,
        is_past=is_past,
        notes=notes,
        contracts=contracts,
        forwards=_forwards(listed[forward_rows], rates, source),
    )


def _spelling(name: str) -> str:
    """BBCA for bbca.JK and "BBCA IJ"; BRKB for BRK.B and BRK-B."""
    return re.sub(r"\W", "", re.sub(r"[. ][A-Z]{2}\b.*", "", name.upper()))


def refuse_misspelt(held: Account, market: Market, traded: Iterable[str]) -> None:
    """An unknown holding may be a name that the orders would then buy a second time."""
    opened = set(traded) - set(market.assets[held.positions != 0])
    spellings = {_spelling(name): name for name in opened}
    for name in held.unknown:
        for match in get_close_matches(_spelling(name), spellings, n=1, cutoff=0.85):
            raise InputError(
                f"{held.source}: '{name}' is not in the data, and the orders open a like name. Did you "
                f"mean '{spellings[match]}'? If not, take it out of the holdings and of any --equity."
            )
