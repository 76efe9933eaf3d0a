"""The trials that earlier sweeps left in a folder, which still count."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa

from btfactor.results.metrics import Ratio
from btfactor.workflow.sweeps.ratios import excess_returns
from btfactor.workflow.sweeps.variants import VariantStore


def earlier_excess(
    store: VariantStore, identities: set[str], frequency: str, ratio: Ratio, dates: pd.DatetimeIndex
) -> Iterator[np.ndarray]:
    """The excess returns on `dates` of each of these trials that has such bars and was not ruined.

    The others count as trials all the same, as do damaged files and those without the market's returns.
    """
    for identity in sorted(identities):
        try:
            table = pd.read_parquet(store.folder / f"{identity}.parquet")
        except (OSError, pa.ArrowException):
            continue
        comparable = table.attrs.get("frequency") == frequency and "market" in table
        if comparable and not table.attrs["ruined"] and dates.isin(table.index).all():
            yield excess_returns(table.loc[dates], ratio)
