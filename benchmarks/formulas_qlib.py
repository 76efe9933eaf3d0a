"""Alpha158 against pyqlib's, on every 16th stock of `csi300`: python -m benchmarks.formulas_qlib

BTFACTOR_DATA names a folder with `csi300`, and BTFACTOR_PEERS a Python with pyqlib and pandas below 2.3.
Both are given the same adjusted prices, in float32 as Qlib stores them.
"""

import os
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.formulas import PEER_PYTHON, PEERS, csi300
from btfactor.api.feed import Fields
from btfactor.features.formulas import BUILT_IN, PanelSource, evaluate

FIELDS = ("open", "high", "low", "close", "volume", "vwap")
TOLERANCE = 1e-4


def main() -> None:
    market = csi300()
    adjusted = evaluate(
        {name: f"${name}" for name in FIELDS}, PanelSource.of(Fields(market)), np.ones_like(market.quoted)
    )
    panels = {name: values[:, ::16] for name, values in adjusted.items()}
    quoted = market.quoted[:, ::16]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for field, values in (
            panels | {"dates": market.dates.to_numpy(), "first": quoted.argmax(axis=0)}
        ).items():
            np.save(folder / field, values)
        subprocess.run([PEER_PYTHON, PEERS / "qlib_alpha158.py", folder], check=True, cwd=folder)
        peer = dict(np.load(folder / "qlib.npz"))

    source = PanelSource(quoted.shape, panels, quoted=quoted)
    traded = np.isfinite(panels["close"])
    ours = evaluate("alpha158", source, traded)
    pasted = evaluate(dict(zip(peer["names"].tolist(), peer["texts"].tolist(), strict=True)), source, traded)
    assert list(ours) == list(pasted)
    np.testing.assert_array_equal(ours.packed, pasted.packed)
    print(f"Qlib's own 158 texts give the same values as the built-in set, on {traded.sum():,} cells each.")

    gaps = pd.DataFrame(~traded & (quoted.cumsum(axis=0) > 0))
    lines = []
    for place, name in enumerate(ours):
        family = re.sub("(5|[1236]0)$", "", name)
        compared = traded
        if family in ("IMAX", "IMIN", "IMXD"):
            # Qlib's arg-max gives the place of a missing value.
            compared = traded & (gaps.rolling(int(name[4:]), min_periods=1).sum() == 0).to_numpy()
        mine = ours[name][compared]
        theirs = peer["values"][..., place][compared]
        error = np.abs(mine - theirs) / np.maximum(np.abs(theirs), 1)
        one_sided = np.isfinite(mine) != np.isfinite(theirs)
        largest = np.nanmax(error)
        lines.append((family, compared.sum(), one_sided.sum(), (error > TOLERANCE).sum(), largest))
    table = pd.DataFrame(lines, columns=["family", "cells", "missing in one", "differ", "largest error"])
    how = dict.fromkeys(table.columns[1:], "sum") | {"largest error": "max"}
    print(table.groupby("family", sort=False).agg(how).to_string(float_format="{:.1e}".format))
    print(table.agg(how).to_string(float_format="{:,.10g}".format))

    # Qlib rounds every step to float32. A ratio near 1 keeps few digits of the move that way.
    ratio = panels["close"] / pd.DataFrame(panels["close"]).shift().to_numpy()
    source = PanelSource(quoted.shape, panels | {"ratio": ratio}, quoted=quoted)
    texts = {name: text for name, text in BUILT_IN["alpha158"].items() if name.startswith("CORD")}
    rounded = {name: text.replace("$close / Ref($close, 1)", "$ratio") for name, text in texts.items()}
    errors = [
        np.nanmax(np.abs(values - peer["values"][..., list(ours).index(name)]))
        for name, values in evaluate(rounded, source, traded).items()
    ]
    print(f"With the price ratio rounded to float32, the largest error in CORD is {max(errors):.1e}.")


if __name__ == "__main__":
    if {"BTFACTOR_DATA", "BTFACTOR_PEERS"} <= os.environ.keys():
        main()
    else:
        print("Skipped: set BTFACTOR_DATA and BTFACTOR_PEERS.")
