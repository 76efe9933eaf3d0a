"""A factor study as users get it: its tables, with their verdict and page."""

from functools import cached_property

from btfactor.analysis.factors.study import FactorTables
from btfactor.blocks import Caution
from btfactor.report.factor_page import factor_page, notices, verdict
from btfactor.report.page import Page, Paged


class FactorStudy(FactorTables, Paged):
    __doc__ = FactorTables.__doc__

    @cached_property
    def page(self) -> Page:
        return factor_page(self)

    @property
    def verdict(self) -> str:
        """The best factors, and whether any survives the count of those tried."""
        return verdict(self)

    @property
    def notices(self) -> list[Caution]:
        """What a reader must know before trusting the figures."""
        return notices(self)


factor_study = FactorStudy.measure
