"""What a reader must know before trusting a run's numbers."""

from btfactor.analysis.performance import STALE_EXIT_STRESS, stale_exit_stress
from btfactor.data.clock import BARS_PER_YEAR
from btfactor.engine.result import Result
from btfactor.report.formats import counted, show
from btfactor.report.page import Notice

SAME_CLOSE = "same-close fills"


def flags(result: Result) -> list[str]:
    """The caveats that belong beside a run's name."""
    return [
        text for text, key in (("Synthetic data", "synthetic"), ("Ruined", "ruined")) if result.about[key]
    ]


def caveats(result: Result) -> list[Notice]:
    about, measured = result.about, result.measured
    breaches = int((result.events["kind"] == "limit_breach").sum())
    possible = [
        (
            about["synthetic"],
            "Synthetic data",
            "The market was simulated, and any effect in it was planted. These numbers say nothing about "
            "a real market.",
        ),
        (
            about["ruined"],
            "Ruin",
            f"Equity was gone on {show(measured.index[-1])}, and the run ended there.",
        ),
        (not measured["turnover"].any(), "No trades", "The strategy never held a position."),
        (
            not about["costs_configured"],
            "No costs",
            "No costs were configured, so trading and borrowing were free. Real returns would be lower.",
        ),
        (
            about["delay"] == 0,
            SAME_CLOSE.capitalize(),
            "Orders fill at the very close on which they were decided. Real orders fill later, "
            "which matters most for fast signals.",
        ),
        (
            len(measured) < BARS_PER_YEAR[result.frequency],
            "Under a year",
            f"Annual figures are scaled up from {counted(len(measured), f'{result.frequency} return')}.",
        ),
        (
            breaches > 0,
            "Limits breached",
            f"The limits could not all be met on {counted(breaches, 'occasion')}; see the run's events.",
        ),
    ]
    return [Notice(title, text) for holds, title, text in possible if holds] + _stale_exits(result)


def _stale_exits(result: Result) -> list[Notice]:
    closed = result.events.loc[result.events["kind"] == "stale_exit", "value"]
    if closed.empty:
        return []
    assumed, longs = result.about["stale_exit_return"], int((closed > 0).sum())
    text = (
        f"{counted(len(closed), 'position')} ({longs} long) had no quote for three months and no delisting "
        f"return. Each was closed at an assumed return of {show(assumed, '.0%')}."
    )
    if longs and assumed > STALE_EXIT_STRESS:
        stressed, actual = stale_exit_stress(result), result.metrics
        sharpe, annual = (
            f"{show(stressed[key], spec)} instead of {show(actual[key], spec)}"
            for key, spec in (("sharpe", ".2f"), ("annual_return", ".1%"))
        )
        text += (
            f" Had the long ones lost {-STALE_EXIT_STRESS:.0%}, the Sharpe ratio would be {sharpe}, "
            f"and the annual return {annual}."
        )
    return [Notice("Stale exits", text)]
