"""btfactor factor"""

import re
from pathlib import Path
from typing import Annotated, Any

from btfactor.blocks import Listing
from btfactor.cli.console import say
from btfactor.cli.options import ConfigPath, DataFolder, Overrides, option
from btfactor.errors import InputError
from btfactor.words import for_console

MOST_PRINTED = 40


def command(
    path: ConfigPath,
    factors: Annotated[
        list[str] | None,
        option(
            "--factor/-f NAME",
            "A formula, alpha158, a characteristic, a family (momentum, value, quality, trading), a field or "
            "a signal. Repeatable. Default: your signals, or if there are none, every characteristic.",
        ),
    ] = None,
    horizons: Annotated[
        list[int] | None, option("--horizon N", "A holding, in rebalance periods. Repeatable.")
    ] = None,
    quantiles: Annotated[int | None, option("--quantiles N", "Groups by score. Default: 5.")] = None,
    weighting: Annotated[
        str | None, option("--weighting equal|value", "Weights within a quantile. Default: equal.")
    ] = None,
    breakpoints: Annotated[
        str | None, option("--breakpoints WHO", "The names that set the cuts: exchange=NYSE, or a condition.")
    ] = None,
    neutralise: Annotated[
        str | None, option("--neutralise GROUPING", "Take out each group's mean, as in: sector.")
    ] = None,
    control: Annotated[
        str | None, option("--control NAME", "Double-sort each factor with this name or formula.")
    ] = None,
    control_quantiles: Annotated[
        int | None, option("--control-quantiles N", "The control's groups. Default: as --quantiles.")
    ] = None,
    dependent: Annotated[bool, option("--dependent", "Cut each factor within the control's groups.")] = False,
    fama_macbeth: Annotated[
        bool, option("--fama-macbeth", "Regress returns on all the factors together.")
    ] = False,
    tables: Annotated[
        Path | None, option("--tables DIR", "A new or empty folder for the tables, as CSV.")
    ] = None,
    out: Annotated[
        Path | None, option("--out PATH", "An .html file, or a folder. Default: runs/NAME-factors.html.")
    ] = None,
    data: DataFolder = None,
    overrides: Overrides = None,
) -> None:
    """Measure how well factors predict returns, under the configuration's universe, dates and delay.

    An option replaces the same key of the configuration's `study` block.
    """
    from btfactor.data.notes import Run, briefly
    from btfactor.report.brief import REST
    from btfactor.report.factor_page import COLUMNS, HEADLINE, column_formats, subtitle
    from btfactor.report.formats import show
    from btfactor.workflow.config.load import load_config
    from btfactor.workflow.disk import default_output, page_path
    from btfactor.workflow.factors import factor_study
    from btfactor.writing import spreadsheet_csv, write_whole

    config = load_config(path, data, overrides)
    page = page_path(out or default_output(config.name, "-factors.html"), "factors.html")
    if tables is not None and tables.exists() and (tables.is_file() or any(tables.iterdir())):
        raise InputError(f"--tables {tables}: it is not an empty folder. Choose a new one.")
    strategy = config.strategy if config.document.values.get("strategy") else None
    market = config.market()
    given: dict[str, Any] = {
        "factors": factors or None,
        "horizons": horizons or None,
        "quantiles": quantiles,
        "weighting": weighting,
        "breakpoints": breakpoints and _labels_or_formula(breakpoints),
        "neutralise": neutralise,
        "control": control,
        "control_quantiles": control_quantiles,
        "dependent": dependent or None,
        "fama_macbeth": fama_macbeth or None,
    }
    options = vars(config.study) | {key: value for key, value in given.items() if value is not None}
    with config.importing():
        study = factor_study(
            market=market, strategy=strategy, name=config.name, **options, **vars(config.settings)
        )
    formats = column_formats(study)
    rows = [
        [str(name), *(show(row[key], formats[key]) for key in HEADLINE)]
        for name, row in study.summary.loc[study.ranking[:MOST_PRINTED]].iterrows()
    ]
    say(f"{study.name}: {subtitle(study)}")
    say(for_console(study.verdict))
    say(Listing(["Factor", *(COLUMNS[key][0] for key in HEADLINE)], rows))
    say(f"The spread, its two sides and turnover are a {study.period}, before costs.")
    if len(rows) < len(study.summary):
        say(f"The page has the other {len(study.summary) - len(rows)}.")
    own = [note for note in study.notes if note not in market.notes]
    first, last = config.settings.on(market.clock).span(market.clock)
    on_data = briefly(market.notes, Run(market.dates[first], market.dates[last]), REST)
    say(*study.notices, *own, *on_data)
    if tables is not None:
        for key, table in study.tables.items():
            if not table.empty:
                write_whole(tables / f"{key}.csv", spreadsheet_csv(table))
        say(f"Wrote the tables to {tables}")
    say(f"Wrote {study.save(page)}")


def _labels_or_formula(text: str) -> str | dict[str, list[str | int]]:
    """`exchange=NYSE` and `exchange=1,31` are labels. A formula compares with `==`."""
    if (match := re.fullmatch(r"(\w+) *= *([^=]+)", text)) is None:
        return text
    labels = [label.strip() for label in match[2].split(",")]
    return {match[1]: [int(label) if re.fullmatch(r"0|[1-9][0-9]*", label) else label for label in labels]}
