"""Charts as the plain dictionaries that plotly.js reads. The shared look is in templates/charts.js."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from html import escape, unescape
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from btfactor.report.formats import label, show

BLUE = "#1f5c99"
RED = "#c8503c"
GREY = "#8a939c"
PALE_BLUE = "#8fb6dc"
COLOURS = (BLUE, "#d98a2b", "#3b9a7a", RED, "#7d62a8", "#4fb0c6", "#8c6d4f", "#d077a8", "#7f8c2b", "#39424c")
DASHES = ("solid", "dash", "dot", "dashdot")


class LegendEntry(NamedTuple):
    name: str
    colour: str
    style: str


@dataclass(frozen=True, eq=False)
class Chart:
    """`figure` holds plotly's `data` and `layout`, and `x`, which serves each trace that has none.

    plotly reads tags in its labels, so any text put into a figure must pass through `plain`.
    If `linked`, its series are the page's runs or factors, and hiding one hides it on the whole page.
    """

    title: str
    figure: dict[str, Any]
    note: str = ""
    height: int = 300
    linked: bool = False

    @property
    def legend(self) -> Sequence[LegendEntry]:
        """One entry for each trace, if there are several."""
        traces = self.figure["data"]
        if len(traces) < 2:
            return []
        return [
            LegendEntry(
                unescape(each["name"]), each["marker"]["color"], each.get("line", {}).get("dash", "bar")
            )
            for each in traces
        ]


def plain(key: Any) -> str:
    """A label that plotly shows as written."""
    return escape(label(key), quote=False)


def numbers(values: Any) -> list[Any]:
    """An array as JSON lists, to six significant digits, with null for what is not finite."""
    array = np.asarray(values, dtype=float)
    if array.ndim > 1:
        return [numbers(row) for row in array]
    return [
        float(f"{x:.6g}") if ok else None for x, ok in zip(array.tolist(), np.isfinite(array), strict=True)
    ]


def line_chart(
    title: str,
    lines: pd.DataFrame | pd.Series,
    spec: str = ".3~g",
    *,
    note: str = "",
    colours: Mapping[Any, str] | None = None,
    log: bool = False,
    fill: Iterable[Any] = (),
    x_title: str = "",
    y_title: str = "",
    height: int = 300,
    linked: bool = False,
) -> Chart:
    """One line for each column, the first on top. Columns named in `fill` are shaded down to zero."""
    frame = pd.DataFrame(lines)
    traces = _traces(frame, "y", colours)
    for number, (key, trace) in enumerate(zip(frame.columns, traces, strict=True)):
        colour = trace["marker"]["color"]
        dash = DASHES[number // len(COLOURS) % len(DASHES)]
        trace["line"] = {"color": colour, "width": 1.5, "dash": dash}
        trace["mode"] = "lines+markers" if frame.iloc[:, number].count() <= 15 else "lines"
        if key in fill:
            trace |= {"fill": "tozeroy", "fillcolor": colour + "22"}
    x, x_axis = _axis(frame.index, x_title)
    # A log scale would silently hide a line that reaches zero.
    y_axis = _value_axis(spec, y_title) | {
        "type": "log" if log and not (frame <= 0).any(axis=None) else "linear"
    }
    layout = {"xaxis": x_axis, "yaxis": y_axis, "hovermode": "x unified" if len(traces) <= 10 else "closest"}
    return Chart(title, {"x": x, "data": traces, "layout": layout}, note, height, linked)


def bar_chart(
    title: str,
    bars: pd.DataFrame | pd.Series,
    spec: str = ".3~g",
    *,
    note: str = "",
    colours: Mapping[Any, str] | None = None,
    stacked: bool = False,
    horizontal: bool = False,
    x_title: str = "",
    y_title: str = "",
    height: int = 300,
    linked: bool = False,
) -> Chart:
    """One bar for each row and column. A Series is blue above zero and red below it.

    `x_title` is of the rows and `y_title` of the values, also when the bars are `horizontal`.
    """
    frame = pd.DataFrame(bars)
    along, across = ("y", "x") if horizontal else ("x", "y")
    dated = isinstance(frame.index, pd.DatetimeIndex)
    places, axis = _axis(frame.index if dated else frame.index.map(label), x_title)
    traces = _traces(frame, across, colours)
    for trace in traces:
        trace |= {"type": "bar", "orientation": "h" if horizontal else "v", along: places}
    if isinstance(bars, pd.Series):
        traces[0]["marker"] = {"color": np.where(bars.to_numpy(dtype=float) < 0, RED, BLUE).tolist()}
    if horizontal:
        axis |= {"autorange": "reversed", "showgrid": False, "dtick": 1}
        height = 70 + 22 * len(frame) * (1 if stacked else len(traces))
    layout = {
        f"{along}axis": axis,
        f"{across}axis": _value_axis(spec, y_title),
        "barmode": "relative" if stacked else "group",
        "hovermode": f"{along} unified",
    }
    return Chart(title, {"data": traces, "layout": layout}, note, height, linked)


def waterfall_chart(title: str, steps: pd.Series, spec: str, *, y_title: str = "") -> Chart:
    """The first and last values are levels, and those between are changes that lead from one to the other."""
    names, axis = _axis(steps.index.map(label), "Step")
    trace = {
        "type": "waterfall",
        "x": names,
        "y": numbers(steps),
        "measure": ["absolute", *["relative"] * (len(steps) - 2), "absolute"],
        "text": [show(value, spec) for value in steps],
        "textposition": "outside",
        "cliponaxis": False,
        "hoverinfo": "skip",
        "connector": {"line": {"color": GREY, "width": 1}},
        "totals": {"marker": {"color": BLUE}},
        "increasing": {"marker": {"color": PALE_BLUE}},
        "decreasing": {"marker": {"color": RED}},
    }
    layout = {"xaxis": axis, "yaxis": _value_axis(spec, y_title), "margin": {"t": 18}}
    return Chart(title, {"data": [trace], "layout": layout})


def histogram(
    title: str,
    values: Any,
    spec: str = ".3~g",
    *,
    note: str = "",
    mark: float = 0.0,
    x_title: str = "",
    y_title: str = "Count",
) -> Chart:
    """Counts of the finite `values`: red below `mark`, which is always a bin's edge, and blue from it up."""
    sample = np.asarray(values, dtype=float)
    sample = sample[np.isfinite(sample)]
    spread = float(np.ptp(sample)) if sample.size else 0.0
    width = (spread or 0.01) / np.clip(2 * np.sqrt(sample.size), 5, 80)
    bins, counts = np.unique(np.floor((sample - mark) / width), return_counts=True)
    trace = {
        "type": "bar",
        "x": numbers(mark + (bins + 0.5) * width),
        "y": counts.tolist(),
        "width": float(0.9 * width),
        "marker": {"color": np.where(bins < 0, RED, BLUE).tolist()},
    }
    x_axis = _value_axis(spec, x_title) | {"type": "linear", "showgrid": False}
    layout = {"xaxis": x_axis, "yaxis": _value_axis(",.0f", y_title)}
    return Chart(title, {"data": [trace], "layout": layout}, note)


def heat_chart(
    title: str,
    frame: pd.DataFrame,
    spec: str = ".3~g",
    *,
    note: str = "",
    x_title: str = "",
    y_title: str = "",
    unit: str = "",
    linked: bool = False,
) -> Chart:
    """A panel too large for a shaded table: the index runs across, and the columns down."""
    x, x_axis = _axis(frame.index, x_title)
    y, y_axis = _axis(frame.columns.map(label), y_title)
    trace = {
        "type": "heatmap",
        "y": y,
        "z": numbers(frame.to_numpy(dtype=float).T),
        "zmid": 0,
        "zhoverformat": spec,
        "hovertemplate": "%{y}<br>%{x}: %{z}<extra></extra>",
        "hoverongaps": False,
        "colorscale": [[0, RED], [0.5, "#f6f7f9"], [1, BLUE]],
        "colorbar": {
            "thickness": 8,
            "outlinewidth": 0,
            "tickformat": spec,
            "title": {"text": plain(unit), "side": "right"},
        },
    }
    layout = {"xaxis": x_axis, "yaxis": y_axis | {"autorange": "reversed", "showgrid": False}}
    return Chart(
        title, {"x": x, "data": [trace], "layout": layout}, note, min(140 + 14 * len(y), 700), linked
    )


def _traces(frame: pd.DataFrame, letter: str, colours: Mapping[Any, str] | None) -> list[dict[str, Any]]:
    return [
        {"name": plain(key), letter: numbers(column), "marker": {"color": (colours or {}).get(key, colour)}}
        for (key, column), colour in zip(frame.items(), cycle(COLOURS))
    ]


def _axis(index: pd.Index, title: str) -> tuple[list[Any], dict[str, Any]]:
    """Positions and their axis. The type is stated, or plotly would read the ticker 0700 as a number."""
    axis: dict[str, Any] = {"title": {"text": plain(title)}}
    if isinstance(index, pd.DatetimeIndex):
        axis["title"]["text"] = plain(title or "Date")
        dates = np.datetime_as_string(index.tz_localize(None).to_numpy(), "D").tolist()
        return dates, axis | {"type": "date", "hoverformat": "%Y-%m-%d"}
    if pd.api.types.is_numeric_dtype(index):
        return numbers(index), axis | {"type": "linear"}
    return [plain(key) for key in index], axis | {"type": "category"}


def _value_axis(spec: str, title: str = "") -> dict[str, Any]:
    """Ticks drop the zeros that they do not need, and keep decimals that tell close ticks apart."""
    ticks = ",.4~%" if spec.endswith("%") else ",.6~g"
    return {
        "tickformat": ticks,
        "hoverformat": spec,
        "showgrid": True,
        "zeroline": True,
        "title": {"text": plain(title)},
    }
