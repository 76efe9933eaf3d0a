"""What the tear sheet shows about the factors, the calls and the denoising."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

import btfactor as bf
from btfactor import features
from btfactor.analysis.inference import newey_west_mean
from btfactor.strategies.factor_direction.classifier import rose, scores

FORECAST = "Probability of a rise"
BASELINE = "Probability of a rise, logistic baseline"
CALLS = "Direction calls, out of sample"
CHOSEN = "Chosen factors"
COEFFICIENTS = "Information coefficients in training"
LEFT_OUT = "Factors left out"
LABELS = {
    "accuracy": "Accuracy",
    "precision": "Precision",
    "recall": "Recall",
    "f_score": "F-score",
    "called_up": "Called up",
    "ic": "IC",
    "icir": "ICIR",
    "rank_ic": "Rank IC",
    "rank_icir": "Rank ICIR",
    "rank_ic_t": "Rank IC t",
    "long_side": "Long side",
    "short_side": "Short side",
    "coverage": "Coverage",
    "factors": "Factors",
    "periods": "Periods",
    "samples": "Samples",
    "rose": "Share that rose",
}
UNITS = dict.fromkeys(("accuracy", "precision", "recall", "f_score", "called_up", "coverage", "rose"), "%")
UNITS |= dict.fromkeys(("long_side", "short_side"), "% a period")
SIDES = (
    "The long side is the top fifth's return less the mean, and the short side the mean less the bottom "
    "fifth's, before costs."
)


def record_fit(view: bf.View, samples: bf.Samples, coefficients: pd.DataFrame, chosen: list[int]) -> None:
    view.record(COEFFICIENTS, coefficients.assign(coverage=np.isfinite(samples.x).mean(axis=0)))
    facts = {
        "factors": ", ".join(coefficients.index[chosen]) or "none",
        "periods": len(np.unique(samples.decided)),
        "samples": len(samples),
        "rose": rose(samples.y).mean(),
    }
    view.record(CHOSEN, facts)


def summarize(
    view: bf.View, records: Mapping[str, pd.DataFrame], model: str, left_out: Mapping[str, list[str]]
) -> list[bf.Diagnostic]:
    if FORECAST not in records:
        return []
    forecasts = {model: records[FORECAST], "logistic": records[BASELINE]}
    note = "One row a fit, best first. With none, every stock gets the same probability."
    tables = [
        *_calls(view.labels(), forecasts),
        bf.Diagnostic(CHOSEN, records[CHOSEN], note=note, unit=UNITS, labels=LABELS),
        _coefficients(records[COEFFICIENTS]),
    ]
    if left_out:
        lacking = pd.DataFrame({"the data lacks": {name: ", ".join(each) for name, each in left_out.items()}})
        tables.append(bf.Diagnostic(LEFT_OUT, lacking.rename_axis("factor")))
    return tables


def _calls(labels: pd.DataFrame, forecasts: Mapping[str, pd.DataFrame]) -> list[bf.Diagnostic]:
    """The scores of each model's calls, on the holding periods that have ended."""
    earned = labels.reindex_like(forecasts["logistic"]).to_numpy()
    counted = np.isfinite(earned) & forecasts["logistic"].notna().to_numpy()
    if not counted.any():
        return []
    up = rose(earned[counted])
    rows = {}
    for name, forecast in forecasts.items():
        probability = forecast.to_numpy()
        called_up = probability[counted] > 0.5
        by_date = features.correlation(probability, earned, rank=True)
        rank_ic = newey_west_mean(by_date[np.isfinite(by_date)])
        long, short = features.side_returns(probability, earned)
        extras = {
            "called_up": called_up.mean(),
            "ic": pd.Series(features.correlation(probability, earned)).mean(),
            "rank_ic": rank_ic.value,
            "rank_ic_t": rank_ic.t,
            "long_side": pd.Series(long).mean(),
            "short_side": pd.Series(short).mean(),
        }
        rows[name] = {**scores(up, called_up), **extras}
    mostly_up = up.mean() > 0.5
    rows["majority class"] = {**scores(up, np.full(len(up), mostly_up)), "called_up": float(mostly_up)}
    note = (
        f"{len(up):,} calls on {counted.any(axis=1).sum()} dates, of which {up.mean():.1%} rose; a flat "
        f"price did not. The majority class always says {'up' if mostly_up else 'not up'}, so only "
        f"accuracy above its own is skill. The ICs are of the probabilities with the returns. {SIDES}"
    )
    return [
        bf.Diagnostic(
            CALLS, pd.DataFrame.from_dict(rows, orient="index"), note=note, unit=UNITS, labels=LABELS
        )
    ]


def _coefficients(by_fit: pd.DataFrame) -> bf.Diagnostic:
    latest = by_fit.index.get_level_values(0).max()
    note = (
        f"Of the fit on {latest:%Y-%m-%d}: each factor's mean correlation with the next return, Pearson and "
        f"rank, and mean / sd of each. {SIDES} Coverage is the share of samples that have the factor."
    )
    return bf.Diagnostic(
        COEFFICIENTS, by_fit.loc[latest].rename_axis("factor"), note=note, unit=UNITS, labels=LABELS
    )


def mode_charts(view: bf.View, asset: str | None, months: int, trials: int) -> list[bf.Diagnostic]:
    """One stock's last window and its modes; by default, the first member with the fullest window."""
    dates = pd.DatetimeIndex([view.date - pd.DateOffset(months=back) for back in range(months - 1, -1, -1)])
    prices = pd.DataFrame(features.monthly_index(view, months - 1), dates, view.assets)
    asset = (prices.count() + view.universe).idxmax() if asset is None else asset
    view.require_asset(asset, "chart_asset")
    price = prices[asset].dropna()
    lines = pd.DataFrame({"total-return index": price, "denoised": features.denoised(price, trials=trials)})
    note = "The window that ends on the last bar. Each earlier month had a decomposition of its own."
    parts = features.modes(price, trials=trials)
    return [
        bf.Diagnostic(f"{asset}, denoised", lines, "series", note, unit="Total-return index"),
        bf.Diagnostic(
            f"{asset}, CEEMDAN modes", parts, "series", "Denoising removes mode 1.", unit="Index points"
        ),
    ]
