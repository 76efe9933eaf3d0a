"""btfactor factor"""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

from btfactor.analysis.factors.options import StudyOptions
from btfactor.blocks import Listing
from btfactor.cli.console import say
from btfactor.cli.options import ConfigPath, DataFolder, Overrides, option
from btfactor.errors import InputError
from btfactor.signatures import field_texts
from btfactor.words import for_console

MOST_PRINTED = 40
_DESCRIBED = field_texts(StudyOptions)


def _key(key: str, usage: str, more: str = "") -> Any:
    """The option for a key of the `study` block."""
    return option(usage, f"{_DESCRIBED[key].splitlines()[0]} {more}".strip())


def command(
    context: typer.Context,
    path: ConfigPath,
    factors: Annotated[
        list[str] | None,
        option(
            "--factor/-f NAME",
            "A formula, alpha158, a characteristic, a family (momentum, value, quality, trading), a field or "
            "a signal. Repeatable. Default: your signals, or if there are none, every characteristic.",
        ),
    ] = None,
    horizons: Annotated[list[int] | None, _key("horizons", "--horizon N", "Repeatable.")] = None,
    quantiles: Annotated[int | None, _key("quantiles", "--quantiles N", "Default: 5.")] = None,
    weighting: Annotated[str | None, _key("weighting", "--weighting equal|value", "Default: equal.")] = None,
    breakpoints: Annotated[
        str | None, _key("breakpoints", "--breakpoints WHO", "As in: exchange=NYSE.")
    ] = None,
    neutralise: Annotated[str | None, _key("neutralise", "--neutralise GROUPING")] = None,
    control: Annotated[str | None, _key("control", "--control NAME")] = None,
    control_quantiles: Annotated[int | None, _key("control_quantiles", "--control-quantiles N")] = None,
    dependent: Annotated[bool, _key("dependent", "--dependent")] = False,
    fama_macbeth: Annotated[bool, _key("fama_macbeth", "--fama-macbeth")] = False,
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
    from btfactor.report.caveats import REST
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
    given = context.params | {"breakpoints": breakpoints and _labels_or_formula(breakpoints)}
    options = dict(vars(config.study))
    for key in options.keys() & given.keys():
        if given[key] is not False and given[key] not in (None, (), []):
            options[key] = given[key]
    asked = options.pop("factors")
    with config.importing():
        study = factor_study(
            asked, market, strategy=strategy, name=config.name, **options, **vars(config.settings)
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
