"""Download free data into local files. Only this and `yahoo.py` touch the network."""

import importlib
import re
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import pandas as pd

from btfactor.errors import BtfactorError, InputError
from btfactor.progress import track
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


class DownloadError(BtfactorError):
    """A service that failed, or that had nothing to give."""


def library(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise BtfactorError(f"Downloading needs {name}. Run: pip install {name}") from None


def refuse_odd_names(names: Sequence[str]) -> None:
    for name in names:
        if not _PLAIN_NAME.fullmatch(name):
            raise InputError(
                f"'{name}' is not a ticker or a dataset's name. Use letters, digits and . ^ = & - _"
            )


def save(path: Path, text: str) -> Path:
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
    download = library("tidyfinance").download_data_factors_ff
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
        saved.append(save(folder / f"{file}.csv", _FRENCH_PREAMBLE + text))
    return saved


def fetch_jkp(region: str, factors: str, frequency: str, weighting: str, folder: Path) -> Path:
    """Save factor returns of Jensen, Kelly and Pedersen, under the name and in the layout of their site."""
    refuse_odd_names([region, factors, frequency, weighting])
    name = f"[{region}]_[{factors}]_[{frequency}]_[{weighting}]"
    download = library("tidyfinance").download_data_jkp
    table = _from_tidyfinance(
        download, name, region=region, factors=factors, frequency=frequency, weighting=weighting
    )
    if frequency == "monthly":
        # tidyfinance moves each month's date to its first day, before the return was earned.
        table["date"] += pd.offsets.MonthEnd(0)
    return save(folder / f"{name}.csv", spreadsheet_csv(table, index=False))
