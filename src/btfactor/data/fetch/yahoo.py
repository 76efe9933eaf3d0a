"""Daily prices from Yahoo, a file for each ticker, in a download that can be stopped and resumed."""

import datetime as dt
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from types import ModuleType

import pandas as pd

from btfactor.data.fetch.downloads import DownloadError, library, refuse_odd_names, save
from btfactor.progress import track
from btfactor.words import counted, day
from btfactor.writing import spreadsheet_csv

_COLUMNS = ["Open", "High", "Low", "Close", "Adj Close", "Volume", "Unadjusted Close"]
# Frankfurt, London, Tokyo and the TSX Venture. Any other single letter after a dot is a class of shares.
_ONE_LETTER_EXCHANGES = ("F", "L", "T", "V")
_PROGRESS_FILE = ".yahoo-progress"
_RESUME_WITHIN = dt.timedelta(days=7)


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
        save(self.path, json.dumps(record, default=str))


def fetch_yahoo(
    tickers: Sequence[str], folder: Path, start: dt.date | None = None, tell: Callable[[str], None] = print
) -> tuple[list[Path], list[str]]:
    """Save each ticker's prices under the name given. Returns the files, and the tickers without any."""
    refuse_odd_names(tickers)
    yfinance = library("yfinance")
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
            save(folder / f"{ticker}.csv", text)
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
        return table.loc[table.index.date < progress.end, _COLUMNS].dropna(subset="Adj Close")
    except yfinance.exceptions.YFRateLimitError:
        raise
    except Exception:  # yfinance passes on whatever the network or a malformed reply raises
        return pd.DataFrame(columns=_COLUMNS)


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
