"""The page of a sweep: whether its best variant is more than luck, and how results vary."""

from collections.abc import Iterator, Mapping
from itertools import combinations, islice
from typing import Any

import pandas as pd

from btfactor.analysis.differences import as_written
from btfactor.analysis.trials import SweepTables
from btfactor.blocks import Caution, Listing
from btfactor.report.charts import GREY, bar_chart, histogram
from btfactor.report.formats import NET_ANNUALISED, bases, show, span
from btfactor.report.page import Block, Page, Row, Section, Tile, Tiles
from btfactor.report.tables import Detail, Table
from btfactor.report.tearsheet.record import data_notes
from btfactor.report.tearsheet.summary import growth_chart, headline_tiles
from btfactor.results.caveats import SYNTHETIC
from btfactor.results.metrics import HEADLINE, METRICS
from btfactor.words import MISSING, counted

MOST_ROWS = 200
MOST_MAPS = 6
MOST_LEVELS = 12
MOST_FAILURES = 10
MOST_IN_A_CELL = 10
_IN_A_SENTENCE = {
    "sharpe": "Sharpe ratio",
    "information_ratio": "information ratio",
    "appraisal_ratio": "appraisal ratio",
}


def sweep_page(sweep: SweepTables) -> Page:
    dates = sweep.verdict.dates
    facts = best_facts(sweep)
    verdict: list[Block] = [_tiles(sweep), conclusion(sweep), *notices(sweep)]
    sections = [
        Section("Is the best variant more than luck?", verdict),
        Section("Parameters", _maps(sweep)),
        Section("The best beside the rest", _spread(sweep)),
        Section("Chosen walk-forward", _walk_forward(sweep)),
        Section("Variants", [*_variants(sweep), data_notes(facts["notes"])]),
    ]
    subtitle = span(dates[0], dates[-1], facts["frequency"]) if len(dates) else ""
    kind = f"Sweep of {counted(len(sweep.table), 'variant')}"
    return Page(sweep.name, sections, subtitle, kind, [SYNTHETIC] if facts["synthetic"] else [])


def best_facts(sweep: SweepTables) -> Mapping[Any, Any]:
    """What was stored with the best variant's returns, or with the first that ran."""
    return sweep.returns(sweep.best or sweep.table["first_date"].first_valid_index()).attrs


def notices(sweep: SweepTables) -> list[Caution]:
    """The sweep's own caveats, then those of its best variant."""
    whose = f" [variant {sweep.best}]" if sweep.best else ""
    caveats = best_facts(sweep)["caveats"]
    return [
        *_footing(sweep),
        *(Caution(title, text if title == SYNTHETIC else text + whose) for title, text in caveats),
    ]


def conclusion(sweep: SweepTables) -> str:
    """What the tests say, in words."""
    if sweep.deflated is None or sweep.overfitting_probability is None:
        return f"Not tested. {sweep.verdict.untested}"
    test = sweep.deflated
    over = " over the common dates" if sweep.dates_differ else ""
    ratio = _IN_A_SENTENCE[sweep.rank_by]
    return (
        f"Variant {test.best} has the best {ratio}{over}, {test.sharpe:.2f}. "
        "Luck alone would give the best "
        f"of {counted(test.trials, 'such trial')} about {test.hurdle:.2f}. Measured against that, it is "
        f"{'significant' if test.significant else 'not significant'} at 95% (deflated {ratio} "
        f"{_confidence(test.probability)}). The winner of one half of the history falls below the "
        f"median in the other half in {sweep.overfitting_probability:.0%} of splits; picking at random "
        "gives 50%."
    )


def _confidence(probability: float) -> str:
    return ">99.9%" if probability > 0.999 else f"{probability:.1%}"


def _heading(sweep: SweepTables) -> str:
    return _IN_A_SENTENCE[sweep.rank_by].capitalize()


def _short(key: str) -> str:
    return key.removeprefix("strategy.")


def values_of(sweep: SweepTables, variant: int) -> str:
    return ", ".join(f"{_short(key)} {as_written(sweep.table.at[variant, key])}" for key in sweep.keys)


def _tiles(sweep: SweepTables) -> Tiles:
    test = sweep.deflated
    best = sweep.best
    failed = sweep.table["error"].count()
    earlier = max(sweep.trials - len(sweep.table), 0)
    ratio = _IN_A_SENTENCE[sweep.rank_by]
    tiles = [
        Tile(
            f"Best {ratio}",
            show(sweep.ranking.max(), ".2f"),
            "" if best is None else f"{NET_ANNUALISED}\nvariant {best}: {values_of(sweep, best)}",
            "in hindsight",
        ),
        Tile(f"Median {ratio}", show(sweep.ranking.median(), ".2f"), f"{NET_ANNUALISED}\nof the variants"),
        Tile(
            f"Deflated {ratio}",
            _confidence(test.probability) if test else MISSING,
            "confidence that the best beats luck",
            "not significant" if test and not test.significant else "",
        ),
        Tile("Overfitting probability", show(sweep.overfitting_probability, ".0%"), "lower is better"),
        Tile("Trials", f"{sweep.trials:,}", f"{failed:,} failed, {earlier:,} from earlier sweeps"),
    ]
    return Tiles(tiles)


def ranked_otherwise(sweep: SweepTables) -> bool:
    """Whether the ranking is by other figures than the variants' headline ratios."""
    other_returns = sweep.dates_differ or sweep.verdict.step > 1 or sweep.rank_by not in HEADLINE
    return sweep.ranked_together and other_returns


def _footing(sweep: SweepTables) -> Iterator[Caution]:
    table = sweep.table
    facts = best_facts(sweep)
    if sweep.rank_by == "sharpe" and facts["holds_market"]:
        yield Caution(
            "Tested against cash",
            "The best variant moves with the market, whose return alone may pass the test. To take that out, "
            "set sweep.rank_by to appraisal_ratio.",
        )
    if sweep.rank_by == "appraisal_ratio":
        market = "the benchmark" if table["tracking_error"].count() else "the universe, equally weighted"
        yield Caution(
            "Tested against the market",
            f"Variants are judged by their appraisal ratio: alpha over residual risk, against {market}. "
            "The market's own return earns no credit.",
        )
    if sweep.dates_differ and len(sweep.verdict.dates):
        text = "They are ranked and tested on those that all share."
        if not sweep.ranked_together:
            text = "They share too few, so each is ranked on its own, which is no fair comparison."
        if (first := table["first_date"].dropna()).nunique() > 1:
            text += f" Variant {first.idxmax()} begins last, on {show(first.max())}: drop it, or start then."
        yield Caution("Common dates", f"The variants trade over different dates. {text}")
    if len(idle := table.index[table["turnover"].eq(0)]):
        text = f"{counted(len(idle), 'variant')} never traded, such as variant {idle.min()}."
        yield Caution("Idle variants", f"{text} An idle variant counts as a trial, with no rank.")
    if (step := sweep.verdict.step) > 1:
        text = f"To bound memory, the ranking and the tests use sums of {step} consecutive returns."
        yield Caution("Longer periods", text)
    if ruined := table["ruined"].eq(True).sum():
        text = f"{counted(ruined, 'variant')} lost everything. They count as trials, with no rank."
        yield Caution("Ruin", text)
    yield Caution("Other trials", "Only this folder's sweeps are counted. Any other attempt raises the bar.")


def _levels(column: pd.Series) -> pd.Series:
    """A key's values as ordered labels. Many numbers are gathered into a few ranges."""
    if not pd.api.types.is_numeric_dtype(column):
        labels = column.map(as_written)
        return labels.astype(pd.CategoricalDtype(labels.unique(), ordered=True))
    if column.nunique() > MOST_LEVELS:
        members = column.groupby(pd.qcut(column.rank(method="dense"), 8, duplicates="drop"))
        ends = zip(members.transform("min"), members.transform("max"), strict=True)
        labels = pd.Series([f"{low:.4g} to {high:.4g}" for low, high in ends], column.index, name=column.name)
    else:
        labels = column.map(as_written)
    return labels.astype(pd.CategoricalDtype(labels[column.sort_values().index].unique(), ordered=True))


def _maps(sweep: SweepTables) -> list[Block]:
    ratios = sweep.ranking.reindex(sweep.table.index)
    levels = [_levels(sweep.table[key].rename(_short(key))) for key in sweep.keys]
    levels = [level for level in levels if level.nunique() > 1]
    if not levels or not ratios.count():
        return []
    text = (
        f"The median {_IN_A_SENTENCE[sweep.rank_by]} ({NET_ANNUALISED}) of the variants with each value. "
        "Trust a broad plateau, not a lone peak. A cell names its best variant. Choose it for the command "
        "that runs that variant, and a list of the others."
    )
    if len(levels) == 1:
        [level] = levels
        medians = ratios.groupby(level).median()
        name = str(level.name)
        y_title = f"{_heading(sweep)}, {NET_ANNUALISED}"
        chart = bar_chart(name, medians.set_axis(list(medians.index)), ".2f", x_title=name, y_title=y_title)
        return [text, Row([chart, _map(sweep, ratios, level, pd.Series(_heading(sweep), level.index))])]
    maps = [_map(sweep, ratios, *pair) for pair in islice(combinations(levels, 2), MOST_MAPS)]
    narrow = all(each.frame.shape[1] <= 5 for each in maps)
    return [text, *([Row(maps[at : at + 2]) for at in range(0, len(maps), 2)] if narrow else maps)]


def _map(sweep: SweepTables, ratios: pd.Series, down: pd.Series, across: pd.Series) -> Table:
    """The cell of the best variant is open to begin with."""
    medians = ratios.groupby([down, across], observed=False).median().unstack()
    cells = ratios.sort_values(ascending=False, kind="stable").groupby(
        [down, across], observed=True, sort=False
    )
    details = {cell: _cell_variants(sweep, members) for cell, members in cells}
    return Table("", medians, ".2f", centre=0, details=details)


def _cell_variants(sweep: SweepTables, ratios: pd.Series) -> Detail:
    """`ratios` is by variant, the best first."""
    best = ratios.index[0]
    rows = [
        (str(variant), show(ratio, ".2f"), *(as_written(sweep.table.at[variant, key]) for key in sweep.keys))
        for variant, ratio in ratios.head(MOST_IN_A_CELL).items()
    ]
    note = "Over the common dates, so a full run's own ratio can differ." if ranked_otherwise(sweep) else ""
    listing = Listing(["Variant", _heading(sweep), *map(_short, sweep.keys)], rows, note=note)
    if len(ratios) == 1:
        return Detail(f"Variant {best}", [listing], f"variant {best}", command=sweep.command(best))
    title = f"{len(ratios):,} variants, the best {len(rows) if len(rows) < len(ratios) else 'first'}"
    return Detail(title, [listing], f"variant {best} +{len(ratios) - 1:,} more", command=sweep.command(best))


def _spread(sweep: SweepTables) -> list[Block]:
    ranked = sweep.ranking.index
    dates = sweep.verdict.dates
    if len(ranked) < 2 or not len(dates):
        return []
    picks = {"Best": ranked[0], "Median": ranked[len(ranked) // 2], "Worst": ranked[-1]}
    names = {f"{role}, variant {number}": number for role, number in picks.items()}
    lines = pd.DataFrame({name: sweep.returns(number)["return"][dates] for name, number in names.items()})
    if (benchmark := sweep.returns(ranked[0])["benchmark"][dates]).notna().all():
        lines["Benchmark"] = benchmark
    hurdle = sweep.deflated.hurdle if sweep.deflated else 0.0
    note = f"Red is below {hurdle:.2f}, the best that luck would give." if sweep.deflated else ""
    growth = growth_chart(lines, dates[0] - pd.Timedelta(days=1), "", {"Benchmark": GREY})
    return [
        growth,
        histogram(
            f"Variants by {_IN_A_SENTENCE[sweep.rank_by]}",
            sweep.ranking,
            ".2f",
            note=note,
            mark=hurdle,
            x_title=f"{_heading(sweep)}, {NET_ANNUALISED}",
            y_title="Number of variants",
        ),
    ]


def _walk_forward(sweep: SweepTables) -> list[Block]:
    result = sweep.walk_forward
    choices = sweep.choices
    if result is None or choices is None:
        return []
    lines = pd.DataFrame({"Chosen walk-forward": result.measured["return"]})
    if sweep.best is not None:
        hindsight = sweep.returns(sweep.best)["return"].reindex(lines.index)
        lines[f"Variant {sweep.best}, chosen in hindsight"] = hindsight.fillna(0.0)
    if sweep.rank_by == "information_ratio":
        lines["Benchmark"] = result.measured["benchmark"]
    text = (
        "Out of sample: each choice used only earlier returns, and switching pays its costs. "
        "The full tear sheet is in the folder walk_forward."
    )
    switches = choices[choices["variant"].diff() != 0]
    before = f"{_heading(sweep)} before"
    table = switches.set_axis(["Variant", before], axis=1).rename_axis("From")
    table.insert(1, "Values", [values_of(sweep, number) for number in switches["variant"]])
    formats = {"Variant": ".0f", before: ".2f"}
    growth = growth_chart(lines, result.opening, "", {"Benchmark": GREY})
    return [
        text,
        headline_tiles(result),
        growth,
        Table("Switches", table.tail(MOST_ROWS), formats, units={before: NET_ANNUALISED}),
    ]


def _variants(sweep: SweepTables) -> list[Block]:
    failed = sweep.table["error"].dropna()
    unranked = sweep.table.index.difference(sweep.ranking.index).difference(failed.index)
    rows = sweep.table.loc[[*sweep.ranking.index, *unranked][:MOST_ROWS]]
    common = [sweep.common_column] if ranked_otherwise(sweep) else []
    labels = {key: METRICS[key][0] for key in HEADLINE} | {sweep.common_column: "Ranked by"}
    shown = rows[[*sweep.keys, *common, *HEADLINE]].dropna(axis=1, how="all").rename(columns=labels)
    formats = dict(METRICS.values()) | {"Ranked by": ".2f"} | dict.fromkeys(sweep.keys, ".12g")
    cut = (
        f"The best {MOST_ROWS}; variants.csv has all. " if len(sweep.table) - len(failed) > MOST_ROWS else ""
    )
    note = f"{cut}Each over its own dates. Choose a heading to sort."
    units = bases(best_facts(sweep)["frequency"]) | {"Ranked by": f"{_heading(sweep)}, common dates"}
    how = f"sweep.open({sweep.best or 1})"
    if sweep.from_yaml:
        how = f"in the sweep's folder, btfactor run . --variant {sweep.best or 1}"
    blocks: list[Block] = [
        f"To open any variant as a full run: {how}",
        Table("", shown.rename_axis("Variant"), formats, note, sortable=True, units=units),
    ]
    if len(failed):
        first = failed.head(MOST_FAILURES)
        errors = pd.DataFrame(
            {"Values": [values_of(sweep, number) for number in first.index], "Error": first}
        )
        more = f"The first {MOST_FAILURES} of {len(failed):,}." if len(failed) > MOST_FAILURES else ""
        blocks.append(Table("Failed", errors.rename_axis("Variant"), note=more))
    return blocks
