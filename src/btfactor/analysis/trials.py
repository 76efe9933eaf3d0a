"""The variants of a sweep, judged together over the dates that they share."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pandas as pd

from btfactor.analysis.significance import (
    FEWEST_PERIODS,
    DeflatedSharpe,
    deflated_sharpe,
    overfitting_probability,
)
from btfactor.errors import InputError
from btfactor.results.metrics import Ratio, sharpe_ratio
from btfactor.results.result import Result

# Above this many returns in all, consecutive bars are added up, so that memory stops growing.
MAX_CELLS = 1_000_000


@dataclass(frozen=True, eq=False)
class Verdict:
    """`sharpe` is each variant's ratio over `dates`, from sums of `step` bars.

    It is the ratio that the sweep ranks by. `untested` explains missing tests.
    """

    sharpe: pd.Series
    dates: pd.DatetimeIndex
    step: int = 1
    deflated: DeflatedSharpe | None = None
    overfitting: float | None = None
    untested: str = ""


class SweepTables:
    """A finished sweep. Ratios are annual, and net of costs.

    - `name` (str), `keys` (list): its title, and the dotted keys that were varied.
    - `rank_by` (str): "sharpe", "information_ratio" or "appraisal_ratio", which ranks and tests variants.
    - `table` (DataFrame): a row per variant, with its values, `common_sharpe` over the dates that all share
      (and the like for the ratio that ranks them), the metrics of its own run, and its `error`.
    - `trials` (int): the number of variants, with failures and those of earlier sweeps into the same folder.
    - `verdict` (Verdict): the tests behind `deflated` and `overfitting_probability`.
    - `choices` (DataFrame), `walk_forward` (Result): the variant chosen by date, and the result of trading
      those. None without `select`.
    - `from_yaml` (bool): whether the variants can be rerun from the command line.
    """

    name: str
    keys: list[str]
    rank_by: Ratio
    table: pd.DataFrame
    trials: int
    verdict: Verdict
    from_yaml: bool
    choices: pd.DataFrame | None = None
    walk_forward: Result | None = None

    def returns(self, variant: int) -> pd.DataFrame:
        """One variant's `return`, `risk_free`, `benchmark` and `market` on each measured bar, as decimals."""
        raise NotImplementedError

    def command(self, variant: int) -> str:
        """What opens a variant as a full run: for a shell if the sweep has a folder and a YAML, or Python."""
        raise NotImplementedError

    @property
    def dates_differ(self) -> bool:
        return bool(self.table[["first_date", "last_date"]].nunique().max() > 1)

    @property
    def common_column(self) -> str:
        """The column of `table` that has the ratio over the common dates."""
        return f"common_{self.rank_by}"

    @property
    def ranked_together(self) -> bool:
        """Whether the variants share enough dates to be ranked on those."""
        return len(self.verdict.dates) >= FEWEST_PERIODS and bool(self.table[self.common_column].count())

    @property
    def ranking(self) -> pd.Series:
        """Each variant's ratio, the best first: over the common dates, or with too few, over its own."""
        traded = self.table[self.table["turnover"].ne(0)]
        ratios = traded[self.common_column if self.ranked_together else self.rank_by]
        return ratios.dropna().sort_values(ascending=False, kind="stable")

    @property
    def best(self) -> int | None:
        """The variant that looks best in hindsight. `deflated` says whether to believe it."""
        return next(map(int, self.ranking.index), None)

    @property
    def deflated(self) -> DeflatedSharpe | None:
        """The best variant against the luck of all trials. None if it could not be tested."""
        return self.verdict.deflated

    @property
    def overfitting_probability(self) -> float | None:
        """The share of splits in which one half's winner is below the median in the other half."""
        return self.verdict.overfitting


def judge(
    excess: Callable[[int, pd.DatetimeIndex], np.ndarray],
    variants: Sequence[int],
    dates: pd.DatetimeIndex,
    bars_per_year: int,
    trials: int,
    earlier: Callable[[pd.DatetimeIndex], Iterable[np.ndarray]],
    spills_over: bool = False,
) -> Verdict:
    """Test the best of `variants`. `excess(variant, dates)` reads one's excess returns.

    `earlier(dates)` gives those of the earlier trials that have such dates.
    """
    step = max(math.ceil(len(dates) * len(variants) / MAX_CELLS), 1)
    dates = dates[len(dates) % step :]
    sums = np.empty((len(dates) // step, len(variants)))
    for column, variant in enumerate(variants):
        sums[:, column] = excess(variant, dates).reshape(-1, step).sum(axis=1)
    table = pd.DataFrame(sums, columns=variants, copy=False)
    year = bars_per_year / step
    sharpe = pd.Series([sharpe_ratio(column, year, spills_over) for column in sums.T], variants, dtype=float)
    try:
        # The best was chosen from the earlier trials too. Among its near copies alone, it would always win.
        kept = islice(earlier(dates), MAX_CELLS // max(len(sums), 1))
        rivals = pd.DataFrame({row: each.reshape(-1, step).sum(axis=1) for row, each in enumerate(kept)})
        deflated = deflated_sharpe(table, year, trials, earlier=rivals, spills_over=spills_over)
        overfitting = overfitting_probability(pd.concat([table, rivals], axis=1, ignore_index=True))
        return Verdict(sharpe, dates, step, deflated, overfitting)
    except InputError as error:
        return Verdict(sharpe, dates, step, untested=str(error))
