"""Factors as one-line formulas.

A text is parsed (`syntax`), put into a graph of shared terms (`translation`), cut into tapes (`plan`), and
run on blocks of bars and tiles of assets (`evaluation`). In a run, `feature` and `store` do that as
the values are read.
"""

from btfactor.features.formulas.evaluation import Values, evaluate
from btfactor.features.formulas.source import PanelSource
from btfactor.features.formulas.syntax import BUILT_IN, FormulaError, parse
from btfactor.features.formulas.translation import lacking

__all__ = ["BUILT_IN", "FormulaError", "PanelSource", "Values", "evaluate", "lacking", "parse"]
