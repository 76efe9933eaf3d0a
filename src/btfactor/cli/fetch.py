"""btfactor fetch"""

from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from btfactor.cli.console import say
from btfactor.cli.options import option
from btfactor.errors import InputError
from btfactor.words import first_few


class Publisher(StrEnum):
    french = "french"
    jkp = "jkp"
    yahoo = "yahoo"


def command(
    publisher: Annotated[Publisher, typer.Argument(show_default=False)],
    names: Annotated[
        list[str] | None,
        typer.Argument(
            help="french: datasets (default: three and five factors, and momentum). "
            "jkp: all_factors (default), all_themes, a theme or a factor. yahoo: tickers.",
            show_default=False,
        ),
    ] = None,
    out: Annotated[
        Path | None, option("--out DIR", "Default: data/factors, or data/prices for yahoo.")
    ] = None,
    members: Annotated[
        Path | None, option("--members FILE", "yahoo: also take every asset of this universe file.")
    ] = None,
    start: Annotated[
        datetime | None, option("--start", "yahoo: the first date.", formats=["%Y-%m-%d"])
    ] = None,
    region: Annotated[str, option("--region", "jkp: a country or region.")] = "usa",
    frequency: Annotated[str, option("--frequency", "jkp: monthly or daily.")] = "monthly",
    weighting: Annotated[str, option("--weighting", "jkp: vw_cap, vw or ew.")] = "vw_cap",
) -> None:
    """Download French or JKP factors, or Yahoo prices, into local files."""
    from btfactor.data import fetch

    folder = out or Path("data", "prices" if publisher is Publisher.yahoo else "factors")
    failed: list[str] = []
    if publisher is Publisher.french:
        saved = fetch.fetch_french(names or list(fetch.FRENCH_FILES), folder)
    elif publisher is Publisher.jkp:
        saved = [
            fetch.fetch_jkp(region, name, frequency, weighting, folder) for name in names or ["all_factors"]
        ]
    else:
        from btfactor.data.files.load import read_members

        if not (tickers := [*(names or []), *(read_members(members) if members else [])]):
            raise InputError(
                "Name the tickers, as in `btfactor fetch yahoo SPY AAPL`, or give --members FILE."
            )
        saved, failed = fetch.fetch_yahoo(tickers, folder, start and start.date(), say)
    for path in saved:
        say(f"Saved {path}")
    if failed:
        raise fetch.DownloadError(
            f"Yahoo gave no prices for {len(failed)} of {len(failed) + len(saved)} tickers: "
            f"{first_few(failed, 20)}. Check the network and the spelling. "
            "Yahoo drops delisted firms, and a study without them looks too good."
        )
