"""Download free data into local files. Nothing else in btfactor uses the network."""

import datetime as dt
import importlib
import json
import re
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

import pandas as pd

from btfactor.errors import BtfactorError, InputError
from btfactor.progress import track
from btfactor.words import counted, day
from btfactor.writing import spreadsheet_csv, write_whole

# French's file names, and tidyfinance's names for them.
FRENCH_FILES = {
    "F-F_Research_Data_Factors": "Fama/French 3 Factors",
    "F-F_Research_Data_Factors_daily": "Fama/French 3 Factors [Daily]",
    "F-F_Research_Data_5_Factors_2x3": "Fama/French 5 Factors (2x3)",
    "F-F_Research_Data_5_Factors_2x3_daily": "Fama/French 5 Factors (2x3) [Daily]",
    "F-F_Momentum_Factor": "Momentum Factor (Mom)",
    "F-F_Momentum_Factor_daily": "Momentum Factor (Mom) [Daily]",
}
# tidyfinance lowers the case of French's names, and rewrites "rf" wherever it occurs.
_FRENCH_NAMES = {
    name.lower(): name
    for name in ("Mkt-RF", "SMB", "HML", "RMW", "CMA", "RF", "Mom", "WML", "ST_Rev", "LT_Rev")
}
_FRENCH_PREAMBLE = (
    "This file was created by btfactor fetch from Kenneth French's data library. Returns are in percent.\n"
    "Missing data are indicated by -99.99 or -999.\n\n"
)
_PLAIN_NAME = re.compile(r"[\w^][\w^.=&-]*")
_YAHOO_COLUMNS = ["Open", "High", "Low", "Close", "Adj Close", "Volume", "Unadjusted Close"]
# Frankfurt, London, Tokyo and the TSX Venture. Any other single letter after a dot is a class of shares.
_ONE_LETTER_EXCHANGES = ("F", "L", "T", "V")
_PROGRESS_FILE = ".yahoo-progress"
_RESUME_WITHIN = dt.timedelta(days=7)


class DownloadError(BtfactorError):
    """A service that failed, or that had nothing to give."""


def _library(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise BtfactorError(f"Downloading needs {name}. Run: pip install {name}") from None


def _refuse_odd_names(names: Sequence[str]) -> None:
    for name in names:
        if not _PLAIN_NAME.fullmatch(name):
            raise InputError(
                f"'{name}' is not a ticker or a dataset's name. Use letters, digits and . ^ = & - _"
            )


def _save(path: Path, text: str) -> Path:
    try:
        return write_whole(path, text)
    except OSError as error:
        raise InputError(f"{path} cannot be written ({error.strerror}). Choose another folder.") from None


def _from_tidyfinance(download: Callable[..., Any], what: str, **arguments: str) -> pd.DataFrame:
    """tidyfinance reports a failed download as a warning and an empty table."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            table = download(**arguments)
        except ValueError as error:
            raise InputError(f"{what}: {error}") from None
    if not len(table):
        reason = str(caught[-1].message) if caught else "The reply was empty."
        raise DownloadError(f"{what} was not downloaded. {reason} Check the network, and try again.")
    return table if isinstance(table, pd.DataFrame) else table.to_pandas()


def fetch_french(names: Sequence[str], folder: Path) -> list[Path]:
    """Save the first table of each dataset in French's layout. A name is a file's, or tidyfinance's."""
    download = _library("tidyfinance").download_data_factors_ff
    saved = []
    for name in track([name.removesuffix(".csv") for name in names], "Downloading", len(names)):
        if "breakpoints" in name.lower():
            raise InputError(f"'{name}' holds no returns. Choose factors or portfolios.")
        table = _from_tidyfinance(download, name, dataset=FRENCH_FILES.get(name, name)).set_index("date")
        dates = pd.DatetimeIndex(table.index)
        table.index = dates.strftime("%Y%m" if (dates.day == 1).all() else "%Y%m%d").rename(None)
        spelled = table.columns.str.replace("risk_free", "rf").str.replace("_excess", "-rf")
        table.columns = [_FRENCH_NAMES.get(column, column) for column in spelled]
        # tidyfinance divides by 100 before it looks for the missing codes, so they arrive as returns of
        # -99.99%. Back in percent they are the codes again.
        text = spreadsheet_csv((100 * table).round(8).fillna(-99.99))
        file = "_".join(re.findall(r"[\w-]+", name))
        saved.append(_save(folder / f"{file}.csv", _FRENCH_PREAMBLE + text))
    return saved


def fetch_jkp(region: str, factors: str, frequency: str, weighting: str, folder: Path) -> Path:
    """Save factor returns of Jensen, Kelly and Pedersen, under the name and in the layout of their site."""
    _refuse_odd_names([region, factors, frequency, weighting])
    name = f"[{region}]_[{factors}]_[{frequency}]_[{weighting}]"
    download = _library("tidyfinance").download_data_jkp
    table = _from_tidyfinance(
        download, name, region=region, factors=factors, frequency=frequency, weighting=weighting
    )
    if frequency == "monthly":
        # tidyfinance moves each month's date to its first day, before the return was earned.
        table["date"] += pd.offsets.MonthEnd(0)
    return _save(folder / f"{name}.csv", spreadsheet_csv(table, index=False))


def yahoo_symbol(ticker: str) -> str:
    """Yahoo writes a class of shares after a dash, and an exchange after a dot: BRK-B, VOD.L, BT-A.L."""
    parts = [part for part in ticker.split(".") if part]
    if len(parts) > 1 and (len(parts[-1]) > 1 or parts[-1] in _ONE_LETTER_EXCHANGES):
        return f"{'-'.join(parts[:-1])}.{parts[-1]}"
    return "-".join(parts)


class _Progress:
    """The tickers that a download has saved, kept in its folder until it has them all."""

    def __init__(self, folder: Path, start: dt.date) -> None:
        self.path = folder / _PROGRESS_FILE
        self.start = start
        # `end` is exclusive and in the exchange's time, so the day before is over wherever that is.
        self.end = (dt.datetime.now(dt.UTC) - dt.timedelta(hours=2)).date()
        self.saved: set[str] = set()
        with suppress(OSError, ValueError, KeyError, TypeError):  # without a sound record, start afresh
            earlier = json.loads(self.path.read_text())
            end = dt.date.fromisoformat(earlier["end"])
            recent = end == self.end or (earlier["stopped"] and self.end - end <= _RESUME_WITHIN)
            if recent and earlier["start"] == str(start):
                self.saved = {name for name in earlier["saved"] if (folder / f"{name}.csv").exists()}
                # Files that ended on different days would look like delistings.
                self.end = end

    def write(self, stopped: bool) -> None:
        record = {"start": self.start, "end": self.end, "saved": sorted(self.saved), "stopped": stopped}
        _save(self.path, json.dumps(record, default=str))


def fetch_yahoo(
    tickers: Sequence[str], folder: Path, start: dt.date | None = None, tell: Callable[[str], None] = print
) -> tuple[list[Path], list[str]]:
    """Save each ticker's daily prices under the name given, in a download that can be stopped and resumed.

    Returns the files, and the tickers without any.
    """
    _refuse_odd_names(tickers)
    yfinance = _library("yfinance")
    wanted = list(dict.fromkeys(ticker.upper() for ticker in tickers))
    progress = _Progress(folder, start or dt.date(1960, 1, 1))
    pending = [ticker for ticker in wanted if ticker not in progress.saved]
    if done := len(wanted) - len(pending):
        tell(f"Resuming the download of prices before {progress.end}, with {counted(done, 'ticker')} saved.")
    for ticker in track(pending, "Downloading", len(pending)):
        try:
            table = _history(yfinance, ticker, progress)
        except yfinance.exceptions.YFRateLimitError:
            # More requests would only prolong the block.
            raise DownloadError(
                f"Yahoo's rate limit (HTTP 429) stopped the download at {ticker}, with "
                f"{len(progress.saved.intersection(wanted))} of {len(wanted)} tickers saved in {folder}. "
                "Wait, then run the same command again: it resumes there."
            ) from None
        table = _positive(table, ticker, tell)
        if len(table):
            text = spreadsheet_csv(table, index_label="Date", date_format="%Y-%m-%d")
            _save(folder / f"{ticker}.csv", text)
            progress.saved.add(ticker)
            progress.write(stopped=True)
    failed = [ticker for ticker in wanted if ticker not in progress.saved]
    if progress.saved and failed:
        progress.write(stopped=False)
    elif progress.saved.issubset(wanted):
        progress.path.unlink(missing_ok=True)
    return [folder / f"{ticker}.csv" for ticker in wanted if ticker in progress.saved], failed


def _history(yfinance: ModuleType, ticker: str, progress: _Progress) -> pd.DataFrame:
    """The rows that have an adjusted close. `yfinance.download` would hide a rate limit as an empty table."""
    try:
        # Up to now, since Close is restated for every split so far.
        table = yfinance.Ticker(yahoo_symbol(ticker)).history(start=str(progress.start), auto_adjust=False)
        splits = table["Stock Splits"].where(table["Stock Splits"] > 0, 1.0)
        table["Unadjusted Close"] = table["Close"] * (splits[::-1].cumprod() / splits)
        return table.loc[table.index.date < progress.end, _YAHOO_COLUMNS].dropna(subset="Adj Close")
    except yfinance.exceptions.YFRateLimitError:
        raise
    except Exception:  # yfinance passes on whatever the network or a malformed reply raises
        return pd.DataFrame(columns=_YAHOO_COLUMNS)


def _positive(table: pd.DataFrame, ticker: str, tell: Callable[[str], None]) -> pd.DataFrame:
    """Without prices of zero or less. An adjustment that gives one spoils all before it, too."""
    kept = table[~(table["Close"] <= 0)]
    if len(spoilt := kept.index[kept["Adj Close"] <= 0]):
        kept = kept[kept.index > spoilt[-1]]
    if len(dropped := table.index.difference(kept.index)):
        tell(
            f"{ticker}: Yahoo gives a zero or negative adjusted close, so {counted(len(dropped), 'day')} "
            f"from {day(dropped[0])} to {day(dropped[-1])} could not be saved."
        )
    return kept
