"""btfactor sweep"""

import json
import shlex
from pathlib import Path
from typing import Annotated, Any

from btfactor.cli.console import say
from btfactor.cli.options import Cluster, ConfigPath, DataFolder, Jobs, NoReport, Overrides, option


def command(
    path: ConfigPath,
    vary: Annotated[
        list[str] | None,
        option(
            "--vary KEY=VALUES",
            "Values to try, in place of the YAML's: strategy.lookback=63,126,252. Repeatable.",
        ),
    ] = None,
    samples: Annotated[
        int | None, option("--samples N", "Try N random variants, not the whole grid.")
    ] = None,
    rank_by: Annotated[
        str | None,
        option(
            "--rank-by RATIO",
            "sharpe, information_ratio or appraisal_ratio. Default: one that gives no credit for the market.",
        ),
    ] = None,
    out: Annotated[Path | None, option("--out DIR", "The sweep's folder. Default: runs/NAME-sweep.")] = None,
    data: DataFolder = None,
    overrides: Overrides = None,
    no_report: NoReport = False,
    jobs: Jobs = None,
    cluster: Cluster = None,
) -> None:
    """Try many variants, and test whether the best is luck. Rerun it to resume."""
    from btfactor.cli.metrics import MOST_VARIANTS, print_cautions, print_runs
    from btfactor.report.sweep_page import best_facts, conclusion, notices, ranked_otherwise, values_of
    from btfactor.workflow.config.load import load_config
    from btfactor.workflow.disk import default_output
    from btfactor.workflow.sweeps.sweep import sweep

    varied = [f"sweep.vary={json.dumps(dict(map(_axis, vary)), ensure_ascii=False)}"] if vary else []
    sampled = [] if samples is None else [f"sweep.samples={samples}"]
    ranked = [] if rank_by is None else [f"sweep.rank_by={rank_by}"]
    config = load_config(path, data, [*varied, *sampled, *ranked, *(overrides or ())])
    out = out or default_output(config.name, "-sweep")
    result = sweep(config, out=out, report=not no_report, jobs=jobs, cluster=cluster)

    rows = {f"{n}: {values_of(result, n)}": result.table.loc[n] for n in result.ranking.index[:MOST_VARIANTS]}
    if result.walk_forward:
        rows["Chosen walk-forward"] = result.walk_forward.metrics
    print_runs("Variant", rows, result.common_column if ranked_otherwise(result) else "")
    say(conclusion(result))
    print_cautions(notices(result), best_facts(result).get("brief_notes", ()))
    if len(failed := result.table["error"].dropna()):
        say(
            f"{len(failed):,} of {len(result.table):,} variants failed; see variants.csv. "
            f"Variant {failed.index[0]}: {failed.iloc[0]}",
            error=True,
        )
    say(f"Wrote {out}" + ("" if no_report else f". Open {out / 'report.html'}"))
    say(f"For a full run: btfactor run {shlex.quote(str(out))} --variant {result.best or 1}")


def _axis(text: str) -> tuple[str, Any]:
    """KEY=1,2,3, or with one YAML list or range after the equals sign."""
    from btfactor.workflow.config.document import parse, split_assignment

    key, written = split_assignment(text, "--vary")
    values = parse(f"[{written}]", f"--vary {key}")[0]
    return key, values[0] if len(values) == 1 and isinstance(values[0], dict | list) else values
