"""Files to a Market, beside pyarrow and pandas: a 10-million-row long CSV, and 3,000 per-ticker files."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from benchmarks.timing import best_seconds, show
from btfactor import read_market

PLAIN = pyarrow.csv.WriteOptions(quoting_style="none")


def random_prices(days: int, assets: int) -> tuple[pa.Array, list[str], np.ndarray]:
    moves = np.random.default_rng(0).normal(0, 0.02, (days, assets))
    dates = pa.array(pd.bdate_range("2005-01-03", periods=days).date)
    return dates, [f"S{number:04d}" for number in range(assets)], (50 * np.exp(moves.cumsum(axis=0))).round(4)


def long_csv(folder: Path, days: int = 5000, assets: int = 2000) -> None:
    dates, names, prices = random_prices(days, assets)
    columns = {
        "date": dates.take(np.arange(days).repeat(assets)),
        "asset": pa.array(names).take(np.tile(np.arange(assets), days)),
        "adj_close": prices.ravel(),
    }
    pyarrow.csv.write_csv(pa.table(columns), path := folder / "long.csv", PLAIN)

    def peer() -> pd.DataFrame:
        long = pyarrow.csv.read_csv(path).to_pandas(date_as_object=False)
        return long.pivot(index="date", columns="asset", values="adj_close")

    np.testing.assert_allclose(read_market(prices=path).returns, peer().pct_change(), atol=1e-12)
    ours, theirs = (best_seconds(work, warm=False) for work in (lambda: read_market(prices=path), peer))
    show(f"a long CSV of {days * assets:,} rows to a Market", ours, "pyarrow and a pandas pivot", theirs)


def per_ticker(folder: Path, days: int = 2520, assets: int = 3000) -> None:
    dates, names, prices = random_prices(days, assets)
    (folder := folder / "tickers").mkdir()
    for name, close in zip(names, prices.T, strict=True):
        columns = dict.fromkeys(("Open", "High", "Low", "Close", "Adj Close"), np.ascontiguousarray(close))
        table = pa.table({"Date": dates, **columns, "Volume": (close * 10_000).astype(int) + 1})
        pyarrow.csv.write_csv(table, folder / f"{name}.csv", PLAIN)

    def peer() -> pd.DataFrame:
        tables = {path.stem: pd.read_csv(path, index_col=0, parse_dates=True) for path in folder.iterdir()}
        return pd.concat(tables, axis=1)

    ours, theirs = (best_seconds(work, 1, warm=False) for work in (lambda: read_market(prices=folder), peer))
    show(f"{assets:,} Yahoo files of {days:,} rows to a Market", ours, "pandas read_csv and concat", theirs)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        long_csv(Path(scratch))
        per_ticker(Path(scratch))
