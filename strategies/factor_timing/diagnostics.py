"""What the tear sheet shows of the fits and the forecasts."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

import btfactor as bf
from btfactor.analysis.forecasts import clark_west, out_of_sample_r2, squared_error_gap

FORECAST = "Forecast"
FITS = "Fits"
DRIVERS = "Drivers"
LABELS = {
    "labels": "Training periods",
    "training mean": "Training mean",
    "expanding mean": "Expanding mean",
    "share of members dead": "Dead networks",
    "targets": "Targets",
    "mean correlation": "Mean correlation",
    "times chosen": "Times chosen",
    "out-of-sample R2": "Out-of-sample R²",
}


def summarize(view: bf.View, records: Mapping[str, pd.DataFrame]) -> list[bf.Diagnostic]:
    if FITS not in records:
        return []
    fits = records[FITS]
    chosen = records[DRIVERS]["correlation"].groupby(level=1)
    drivers = pd.DataFrame({"mean correlation": chosen.mean(), "times chosen": chosen.size()})
    drivers = drivers.sort_values(["times chosen", "mean correlation"], ascending=False).rename_axis("driver")
    by_date = fits.groupby(level=0)
    return [
        *(_accuracy(view, records[FORECAST], fits) if FORECAST in records else ()),
        bf.Diagnostic(
            DRIVERS,
            drivers,
            note="Correlation of a driver's return with the target's next one, in the training data. "
            "Drivers are chosen for extreme values, so these overstate what is there.",
            labels=LABELS,
        ),
        bf.Diagnostic(
            FITS,
            by_date.mean().assign(targets=by_date.size()),
            note="Means over the targets. A dead network gives one forecast whatever its inputs.",
            unit={"training mean": "% a period", "share of members dead": "%"},
            labels=LABELS,
        ),
    ]


def _accuracy(view: bf.View, forecast: pd.DataFrame, fits: pd.DataFrame) -> list[bf.Diagnostic]:
    actual = view.labels()
    means = {
        "training mean": fits["training mean"].unstack().reindex(forecast.index, method="ffill"),
        "expanding mean": _expanding_mean(actual, view),
    }
    rows = {}
    gaps = {}
    for name, mean in means.items():
        test = clark_west(actual, forecast, mean)
        gaps[name] = squared_error_gap(actual, forecast, mean)
        rows[name] = {
            "out-of-sample R2": out_of_sample_r2(actual, forecast, mean),
            "Clark-West t": test.t,
            "p, one-sided": test.p_value_positive,
        }
    return [
        bf.Diagnostic(
            "Forecast accuracy",
            pd.DataFrame(rows).T.rename_axis("against"),
            note="R2 is the share of the mean's squared error that the forecast removes. Clark-West asks "
            "only whether the forecast holds information, so it can be significant while R2 is negative.",
            unit={"out-of-sample R2": "%"},
            labels=LABELS,
        ),
        bf.Diagnostic(
            "Cumulative squared-error gap",
            pd.DataFrame(gaps).cumsum(),
            "series",
            "The mean's squared error less the forecast's. It rises while the forecast is the better one.",
            unit="Squared return, summed",
            labels=LABELS,
        ),
    ]


def _expanding_mean(labels: pd.DataFrame, view: bf.View) -> pd.DataFrame:
    """At each decision, the mean of all the labels that had ended by then."""
    bars = view.dates.get_indexer(labels.index)
    ended = np.searchsorted(bars[1:] + view.delay, bars, side="right")
    return labels.expanding().mean().shift().iloc[ended].set_axis(labels.index)
