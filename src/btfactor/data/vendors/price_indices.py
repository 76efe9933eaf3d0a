"""Well-known indices that leave out dividends, by the names that vendors give them."""

import re

from btfactor.data.vendors.layouts import described

# What a file or a column adds to a name without changing which series it is.
_FILLER = re.compile(
    r"(?<![A-Z0-9])(INDEX|HISTORICAL|HISTORY|DATA|DAILY|WEEKLY|MONTHLY|[DWM]|PRICES?|LEVELS?|ADJ|CLOSE|VALUE"
    r"|PX|LAST|RETURNS?|RET|BENCHMARK|YAHOO|CSV|TSV|TXT|GZ|ZIP|PARQUET|FEATHER|XLSX?|DTA|\d{4}-\d\d-\d\d|20\d{6})"
    r"(?![A-Z0-9])"
)


def is_price_index(file: str, series: str = "") -> bool:
    """Whether a benchmark is a known price index, going by its series' name and then by its file's."""
    # A column such as `close` leaves it to the file. Any other, such as SPY in sp500.csv, settles it.
    return (_bare(series) or _bare(file)) in " ".join(described()["price_indices"].values()).split()


def _bare(name: str) -> str:
    return re.sub(r"[^A-Z0-9]", "", _FILLER.sub("", name.upper()))
