"""A result as a notebook shows it: a card and a chart, which need no script and add little to the file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from btfactor.blocks import Caution, Listing, notebook_html
from btfactor.results.curves import LINE_COLOURS, growth, suits_a_log_scale, underwater
from btfactor.results.flags import flags
from btfactor.results.metrics import HEADLINE, METRICS
from btfactor.words import day

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def card(
    name: str,
    about: Mapping[str, Any],
    metrics: Mapping[str, float | None],
    equity: pd.Series,
    cautions: Sequence[Caution],
) -> str:
    facts = ", ".join(
        [f"{day(equity.index[0])} to {day(equity.index[-1])}", about["frequency"], *flags(about)]
    )
    header = [METRICS[key][0] for key in HEADLINE]
    cells = ["n/a" if metrics[key] is None else format(metrics[key], METRICS[key][1]) for key in HEADLINE]
    basis = f"Net of costs. Ratios are annualised, and the drawdown is at {about['frequency']} closes."
    sampled = equity.iloc[np.linspace(0, len(equity) - 1, min(len(equity), 600)).astype(int)]
    figures = Listing(header, [cells], f"{name} \N{MIDDLE DOT} {facts}", basis)
    unsaid = [caution for caution in cautions if caution.figures or caution.title.lower() not in flags(about)]
    return notebook_html([figures, *unsaid]) + _curve(sampled.tolist())


def _curve(equity: Sequence[float]) -> str:
    """A line without axes, through evenly spaced values."""
    low = min(equity)
    rise = 110 / (max(equity) - low or 1)
    step = 600 / max(len(equity) - 1, 1)
    points = " ".join(f"{n * step:.1f},{115 - rise * (y - low):.1f}" for n, y in enumerate(equity))
    line = f'<polyline points="{points}" fill="none" stroke="#2b6cb0" stroke-width="1.5"/>'
    return f'<svg viewBox="0 0 600 120" width="600" role="img" aria-label="Equity">{line}</svg>'


def plot_growth(
    name: str, about: Mapping[str, Any], returns: pd.DataFrame, opening: pd.Timestamp, log: bool | None
) -> Axes:
    """Growth above drawdown, on a new pyplot figure. Returns the upper axes."""
    from matplotlib import dates, pyplot, ticker

    values = growth(returns, opening)
    depths = underwater(returns.drop(columns="Gross", errors="ignore"), opening)
    _, (upper, lower) = pyplot.subplots(
        2, sharex=True, height_ratios=[3, 1], figsize=(9, 5), layout="constrained"
    )
    for axes, lines in ((upper, values), (lower, depths)):
        for place, (key, line) in enumerate(lines.items()):
            axes.plot(line, color=LINE_COLOURS[str(key)], label=key, linewidth=1.2, zorder=5 - place)
        axes.grid(axis="y", which="both", color="#edf0f3")
        axes.spines[["top", "right"]].set_visible(False)
    # A log scale would silently hide a line that reaches zero.
    log = suits_a_log_scale(values) if log is None else log and values.min(axis=None) > 0
    if log:
        upper.set_yscale("log")
        lowest = values.to_numpy().min()
        steps = (1, 1.5, 2, 3, 5, 7) if values.to_numpy().max() < 30 * lowest else (1, 3)
        ticks = ticker.LogLocator(subs=steps, numticks=99)
        upper.set_ylim(bottom=max(tick for tick in ticks.tick_values(lowest / 10, 1) if tick < lowest))
        upper.yaxis.set_major_locator(ticks)
        upper.yaxis.set_major_formatter("{x:,g}")
        upper.yaxis.set_minor_locator(ticker.NullLocator())
    caveats = ", ".join(flags(about))
    upper.set_title(f"{name} ({caveats})" if caveats else name, loc="left", parse_math=False)
    upper.set_ylabel("Growth of 1, log scale" if log else "Growth of 1")
    upper.legend(frameon=False)
    lower.set(xlabel="Date", ylabel="Drawdown")
    lower.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    lower.xaxis.set_major_formatter(dates.ConciseDateFormatter(lower.xaxis.get_major_locator()))
    return upper
