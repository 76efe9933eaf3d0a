import numpy as np
import pytest

import btfactor as bf
from btfactor.report.formats import show
from btfactor.workflow.factors import factor_study


@pytest.fixture(scope="module")
def market():
    return bf.synthetic_market(assets=40, years=4, frequency="monthly")


def test_the_page_shows_the_figures_and_keeps_names_as_text(market, tmp_path):
    study = factor_study({"<b>mine</b>": market.frame("market_cap")}, market)
    html = study.save(tmp_path / "new" / "page.html").read_text(encoding="utf-8")
    assert f">{show(study.summary['spread'].item(), '.2%')}<" in html
    assert "<b>mine" not in html
    assert "Not checked for look-ahead: &lt;b&gt;mine" in html
    assert [notice.title for notice in study.notices] == ["Same-close fills"]


def test_a_table_that_holds_the_next_return_is_flagged(market):
    returns = market.frame("return")
    study = factor_study({"honest": returns, "leaky": returns.shift(-1)}, market)
    assert study.notices[0].text.endswith("Check the dates of: leaky.")


def test_a_tiny_p_value_reads_the_same_in_the_verdict_and_the_table(market):
    returns = market.frame("return")
    study = factor_study({"honest": returns, "leaky": returns.shift(-1)}, market)
    assert study.verdict.endswith("adjusted p <0.001).")
    assert ">&lt;0.001<" in study.page.html


@pytest.mark.parametrize("start", ["2024-11-30", "2023-12-31"])
def test_a_constant_factor_and_a_short_study_still_make_a_page(market, start):
    study = factor_study({"flat": market.frame("return") * 0}, market, start=start)
    assert study.summary.loc["flat", ["rank_ic", "spread", "turnover"]].isna().all()
    assert "Descriptive statistics" in study.page.html


def test_the_page_opens_with_its_verdict_and_stays_light_with_many_factors(market):
    random = np.random.default_rng(1)  # the market was drawn with seed 0
    blank = market.frame("return") * 0
    factors = {f"noise {number}": blank + random.normal(size=blank.shape) for number in range(30)}
    study = factor_study(factors, market)
    assert study.page.sections[0].blocks[0].startswith("None of the 30 factors survives")
    assert study.page.html.count(f">{study.ranking[-1]}<") == 1
    planted = factor_study(factors | {"planted": market.frame("return").shift(-1)}, market)
    assert planted.verdict.startswith(
        "1 of the 31 factors survives the count of those tried, at the 5% level: planted"
    )
