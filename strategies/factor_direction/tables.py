"""Rebuild the paper's tables: universe x selection x depth x denoising.

python -m btfactor.strategies.factor_direction.tables --data DIR --out DIR
"""

import argparse
import sys
from collections.abc import Sequence
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import btfactor as bf
from btfactor import features
from btfactor.strategies.factor_direction import diagnostics
from btfactor.strategies.factor_direction.classifier import Logistic, rose, scores

STUDIES = [
    Path(__file__).with_name(f"{name}.yaml") for name in ("jkse", "jkse_fundamentals", "issi", "sp500")
]
GRID = {"denoise": (False, True), "selection": ("ic", "forward", "lasso"), "hidden_layers": (3, 5, 7)}


def study(path: Path, data: Path | None, overrides: Sequence[str]) -> dict[str, pd.DataFrame]:
    """The tables of one configuration. Its cells share the factors and the denoising through the cache."""
    config = bf.load_config(path, data, overrides)
    market = config.market()
    cells = {}
    chosen = {}
    coefficients = {}
    for cell in product(*GRID.values()):
        print(config.name, *cell, file=sys.stderr)
        values = {f"strategy.{key}": value for key, value in zip(GRID, cell, strict=True)}
        result = config.overridden(values | {"strategy.model": "network"}).backtest(market)
        if all(each.title != diagnostics.CALLS for each in result.diagnostics):
            raise bf.InputError(f"{path}: no holding period ends inside the run. Set an earlier start.")
        calls = result.diagnostic(diagnostics.CALLS)
        cells[cell] = {
            **calls.loc["network"],
            "logistic_accuracy": calls.loc["logistic", "accuracy"],
            "majority_accuracy": calls.loc["majority class", "accuracy"],
            **{name: result.metrics[name] for name in ("gross_sharpe", "sharpe")},
        }
        chosen[cell[:2]] = result.diagnostic(diagnostics.CHOSEN).iloc[-1]
        coefficients[cell[0]] = result.diagnostic(diagnostics.COEFFICIENTS)
    names = features.available(market.fields, config.strategy.parameters["factors"])
    return {
        "statistics": bf.factor_study(names, market, end=config.settings.end, horizons=[1]).statistics,
        "information_coefficients": pd.concat(coefficients, names=["denoise"]),
        "chosen_factors": pd.DataFrame(chosen).T.rename_axis(list(GRID)[:2]),
        "scores": pd.DataFrame(cells, dtype=float).T.rename_axis(list(GRID)),
        "same_month_mistake": same_month_mistake(market, result.equity.index[0], result.equity.index[-1]),
    }


def same_month_mistake(market: bf.Market, split: pd.Timestamp, end: pd.Timestamp) -> pd.DataFrame:
    """The scores of one-month momentum when it is set against the direction of the month that it measures."""
    ends = market.clock.period_ends("monthly") & (market.dates <= end)
    index = market.frame("index")[ends]
    returns = (index / index.shift() - 1).to_numpy()
    universe = market.universe[ends]
    z = features.zscore(features.winsorise(returns, where=universe), where=universe)
    train, test = (np.isfinite(z) & part[:, None] for part in (index.index <= split, index.index > split))
    called_up = Logistic(z[train, None], rose(returns[train])).probability(z[test, None]) > 0.5
    return scores(rose(returns[test]), called_up).to_frame("momentum_1").T.rename_axis("factor")


def _as_text(label: object) -> object:
    """A spreadsheet would run a factor's name that begins like a formula."""
    return f"'{label}" if isinstance(label, str) and label.startswith(tuple("=+-@")) else label


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Rebuild the factor-direction paper's tables as CSV files.")
    parser.add_argument(
        "configs", nargs="*", type=Path, default=STUDIES, help="default: the four shipped studies"
    )
    parser.add_argument("--data", type=Path, help="the folder that the data paths start from")
    parser.add_argument("--out", type=Path, default=Path("runs/factor_direction_tables"))
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="override a YAML key")
    options = parser.parse_args(arguments)
    try:
        options.out.mkdir(parents=True, exist_ok=True)
        studies = [study(path, options.data, options.set) for path in options.configs]
        for name in studies[0]:
            parts = [each[name] for each in studies]
            table = pd.concat(parts, keys=[path.stem for path in options.configs], names=["study"])
            table.rename(index=_as_text).to_csv(options.out / f"{name}.csv")
            print(f"\n{name}.csv\n{table.to_string(float_format='{:.3f}'.format)}")
    except (bf.BtfactorError, OSError) as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
