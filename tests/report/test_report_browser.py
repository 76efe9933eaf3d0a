import numpy as np
import pandas as pd
import pytest
from browser import opened
from report_runs import holding, random_returns

import btfactor as bf

NAMES = [
    "<script>",
    "</script><img src=x onerror=alert(1)>",
    '<a href="page.html">link</a>',
    "<b>AT&amp;T</b>",
    "%{y} {{ 7 * 7 }} $x$",
    "0700",
]
FITS_THE_WINDOW = "document.documentElement.scrollWidth <= innerWidth"
OWN_TEXTS = "cells => cells.map(cell => cell.firstChild.textContent.trim())"
# Wherever a table is scrolled to: whether its names are in view, and the texts that show in part.
SCROLLED = """async scroller => {
  const found = { namesInView: true, cut: [], seen: new Set() };
  scroller.style.scrollSnapType = "none";
  for (let left = 0; left < scroller.scrollWidth; left += 23) {
    scroller.scrollLeft = left;
    scroller.dispatchEvent(new Event("scroll"));
    const view = scroller.getBoundingClientRect();
    const [name, ...cells] = scroller.querySelector("tbody tr").cells;
    const edge = name.getBoundingClientRect();
    found.namesInView &&= Math.abs(edge.left - view.left) < 1;
    for (const cell of cells.filter(each => getComputedStyle(each).color !== "rgba(0, 0, 0, 0)")) {
      const range = document.createRange();
      range.selectNodeContents(cell);
      const text = range.getBoundingClientRect();
      if (text.left >= edge.right - 1 && text.right <= view.right + 1) found.seen.add(cell.cellIndex);
      else if (text.right > edge.right && text.left < view.right) found.cut.push(cell.textContent);
    }
  }
  return { ...found, seen: found.seen.size };
}"""


class Breadth(bf.Strategy):
    def forecast(self, view):
        returns = view.latest("return")
        view.record("Breadth", (returns > 0).mean(), unit="% of stocks", description="Rose today.")
        return -returns


def number(text):
    return float(text.split()[0].replace("\N{MINUS SIGN}", "-").replace(",", "").rstrip("%"))


def figure(page, title):
    return page.locator("figure", has=page.locator("h3", has_text=title))


def drawn(figure, expression):
    """Something of a chart as plotly has drawn it."""
    return figure.locator(".chart").evaluate(f"chart => {expression}")


def test_a_tear_sheet_opens_offline_and_shows_names_as_written(tmp_path):
    returns = random_returns("monthly", 60, NAMES)
    market = {"benchmark": "equal_weight", "notes": NAMES, "groups": pd.DataFrame({"sector": NAMES}, NAMES)}
    run = holding(returns, dict.fromkeys(NAMES, 0.1), market, name="<script>", costs=bf.Costs(trade_bps=5))
    run.diagnostics += [bf.Diagnostic(NAMES[1], returns, kind, NAMES[2]) for kind in ("series", "table")]

    with opened(bf.tear_sheet(run).save(tmp_path / "report.html")) as page:
        assert page.title() == page.inner_text("h1") == "<script>"
        contributors = page.locator("figure", has_text="Best and worst contributors")
        assert sorted(contributors.locator(".ytick text").all_text_contents()) == sorted(NAMES)
        assert set(NAMES) <= set(page.locator(".legendtext").all_text_contents())
        assert set(NAMES) <= set(page.locator("li").all_text_contents())
        assert page.locator("main img, section a").count() == 0

        assert set(NAMES) <= set(page.locator(".details td").all_text_contents())

        page.set_viewport_size({"width": 375, "height": 700})
        page.wait_for_function(f"() => {FITS_THE_WINDOW}")
        page.evaluate("dispatchEvent(new Event('beforeprint'))")
        assert page.locator(".main-svg").first.get_attribute("width") == "1000"


def test_a_comparison_sorts_and_works_inside_a_notebook(tmp_path):
    returns = random_returns("monthly", 60, NAMES[:3]) + pd.Series([0.0, -0.02, 0.04], NAMES[:3])
    runs = [holding(returns, {name: 1.0}, name=name) for name in NAMES[:3]]
    comparison = bf.compare([holding(returns, {NAMES[0]: 0.0}, name="idle"), *runs])
    notebook = tmp_path / "notebook.html"
    notebook.write_text(f'<meta charset="utf-8">{comparison._repr_html_()}', encoding="utf-8")

    with opened(notebook) as page:
        frame = page.frame_locator("iframe")
        assert set(frame.locator(".legendtext").all_text_contents()) == {"idle", *NAMES[:3]}
        table = frame.locator("table").first
        for order in ([2, 0, 1], [1, 0, 2]):
            table.get_by_role("button", name="Sharpe ratio").click()
            assert table.locator("td:first-child").evaluate_all(OWN_TEXTS) == [
                *(NAMES[i] for i in order),
                "idle",
            ]


def test_intervals_sort_by_value_and_a_phone_cuts_no_number(tmp_path):
    noise = random_returns("monthly", 60)["A"]
    means = {"poor": -0.004, "good": 0.008, "awful": -0.02, "bad": -0.008, "fair": 0.005}
    returns = pd.DataFrame({name: noise - noise.mean() + mean for name, mean in means.items()})
    comparison = bf.compare({name: holding(returns, {name: 1.0}) for name in means})

    with opened(comparison.save(tmp_path / "page.html"), width=375) as page:
        table = page.locator(".scroll").first
        for descending in (False, True):
            table.get_by_role("button", name="95% interval").press("Enter")
            names = table.locator("td:first-child").evaluate_all(OWN_TEXTS)
            assert names == sorted(means, key=means.get, reverse=descending)

        assert page.evaluate(FITS_THE_WINDOW)
        assert table.evaluate("each => each.scrollWidth > each.clientWidth")
        assert table.evaluate(SCROLLED) == {"namesInView": True, "cut": [], "seen": 8}

        page.get_by_role("link", name="Correlations").press("Enter")
        assert page.evaluate("document.activeElement.textContent") == "Correlations"
        assert page.evaluate("document.activeElement.tagName") == "H2"


@pytest.mark.parametrize("count", [3, 13], ids=["correlations in a table", "in a heat map"])
def test_the_keyboard_hides_a_run_everywhere(tmp_path, count):
    names = ["<b>AT&T's</b>", *(f"run {number}" for number in range(1, count))]
    returns = random_returns("monthly", 40, names)
    returns[names[0]] += 0.05
    runs = {name: holding(returns, {name: 1.0}, costs={"trade_bps": 1 + at}) for at, name in enumerate(names)}
    runs[names[0]] = holding(returns, {names[0]: 1.0}, {"notes": ["Only this run's.", "Of two runs."]})
    runs[names[1]] = holding(returns, {names[1]: 1.0}, {"notes": ["Of two runs."]})

    def mentions():
        shown = page.locator("td, th, li, .notice, p.text, .xtick, .ytick").filter(visible=True)
        return sum(names[0] in text for text in shown.all_text_contents())

    with opened(bf.compare(runs).save(tmp_path / "page.html")) as page:
        before = mentions()
        figure(page, "Drawdown").get_by_role("button", name=names[0]).press("Space")

        assert (before > 5, mentions()) == (True, 0)
        for title in ("Growth of 1", "Drawdown", "Rolling Sharpe ratio"):
            assert figure(page, title).locator(".scatterlayer .trace").count() == count - 1
        assert drawn(figure(page, "Growth of 1"), "10 ** chart.layout.yaxis.range[1]") < 1.5
        assert page.evaluate("document.activeElement.getAttribute('aria-pressed')") == "false"
        assert names[0] in page.get_by_role("status").inner_text()
        assert "hidden run" not in page.inner_text("main")

        page.get_by_role("button", name="Show all").press("Enter")
        assert mentions() == before


def test_a_month_opens_to_its_winners_and_losers_and_a_zoom_rescales(tmp_path):
    returns = random_returns(periods=500, assets=["Up", "Down"]) / 10 + 0.003
    returns.loc["2020-02-12", "Down"] = -0.5
    returns.loc["2020-02-13", "Up"] = 0.1
    run = holding(returns, {"Up": 0.5, "Down": 0.5}, {"risk_free": 0.02}, costs={"trade_bps": 20})
    wealth = run.equity / 1e6

    with opened(bf.tear_sheet(run).save(tmp_path / "page.html")) as page:
        months = figure(page, "Net return by month")
        assert months.locator("h4").inner_text().startswith("February 2020")
        totals, winners, losers = (
            each.locator("td").all_text_contents() for each in months.locator(".details table").all()
        )
        assert (winners[0], losers[0]) == ("Up", "Down")
        *parts, net = map(number, totals[1::2])
        assert [sum(parts), net] == pytest.approx(
            [100 * (wealth["2020-02-28"] / wealth["2020-01-31"] - 1)] * 2, abs=0.02
        )
        months.locator("[aria-pressed=true]").press("ArrowDown")
        assert months.locator("h4").inner_text().startswith("February 2021")
        months.locator("button").first.click()
        assert months.locator("h4").inner_text().startswith("January 2020")

        growth = figure(page, "Growth of 1, log scale")
        ticks = list(map(number, growth.locator(".ytick").all_text_contents()))
        assert min(ticks) <= wealth.min() < 1 and 1 in ticks
        reset = growth.get_by_role("button", name="Reset zoom")
        assert not reset.is_visible()
        whole = drawn(growth, "chart.layout.yaxis.range")
        area = growth.locator(".nsewdrag")
        area.scroll_into_view_if_needed()
        box = area.bounding_box()
        page.mouse.move(box["x"] + 0.7 * box["width"], box["y"] + 50)
        page.mouse.down()
        page.mouse.move(box["x"] + 0.9 * box["width"], box["y"] + 90, steps=3)
        page.mouse.up()
        reset.wait_for()
        first, last = drawn(growth, "chart.layout.xaxis.range")
        inside = wealth[first:last]
        low, high = 10 ** np.array(drawn(growth, "chart.layout.yaxis.range"))
        assert 0.95 * inside.min() < low < inside.min() and inside.max() < high < 1.05 * inside.max()
        reset.press("Enter")
        reset.wait_for(state="hidden")
        assert drawn(growth, "chart.layout.yaxis.range") == pytest.approx(whole)

        def dates_in_view():
            return pd.to_datetime(drawn(growth, "chart.layout.xaxis.range"), format="mixed")

        start, end = dates_in_view()
        page.keyboard.press("Enter")  # the focus has moved to "Zoom in"
        for _ in range(2):
            growth.get_by_role("button", name="Move right").press("Enter")
        assert abs(dates_in_view() - pd.DatetimeIndex([start + (end - start) / 2, end])).max().days == 0
        assert 10 ** drawn(growth, "chart.layout.yaxis.range[0]") > 1


def test_a_tear_sheet_labels_its_costs_ratios_axes_diagnostics_and_capacity(tmp_path):
    terms = {"costs": {"trade_bps": 20, "impact": 1}, "limits": {"participation": 0.01}}
    run = bf.backtest(Breadth(), bf.synthetic_market(20, 3), capital=1e6, **terms)

    with opened(bf.tear_sheet(run).save(tmp_path / "page.html"), width=375) as page:
        assert page.evaluate(FITS_THE_WINDOW)
        assert "net, annualised" in page.locator(".tile", has_text="Sharpe ratio").first.inner_text()
        assert "at daily closes" in page.locator(".tile", has_text="Max drawdown").inner_text()

        rows = figure(page, "The same costs, measured three ways").locator("tbody tr").all()
        costs = {
            name: number(cost) for name, cost, *_ in (row.locator("td").all_inner_texts() for row in rows)
        }
        gap = run.metrics["gross_annual_return"] - run.metrics["annual_return"]
        assert costs["Costs paid"] == pytest.approx(100 * run.metrics["annual_cost"], abs=0.006)
        assert costs["Gross less net return"] == pytest.approx(100 * gap, abs=0.006)

        rows = figure(page, "Capacity").locator("tbody tr").all()
        marked = [row.get_by_text("different book").is_visible() for row in rows]
        assert marked == (run.tables["capacity"]["book_change"] > 0.05).tolist()
        assert any(marked) and not all(marked)

        for chart in page.locator(".chart").all():
            titles = chart.locator(".xtitle, .ytitle").all_text_contents()
            assert len(list(filter(None, titles))) == 2, chart.get_attribute("aria-label")
        breadth = figure(page, "Breadth")
        assert (
            "Rose today." in breadth.inner_text()
            and "% of stocks" in breadth.locator(".ytitle").text_content()
        )
        assert all(tick.endswith("%") for tick in breadth.locator(".ytick").all_text_contents())


def test_the_verdict_names_the_runs_that_its_table_does_not_put_behind(tmp_path):
    returns = random_returns("monthly", 120) + pd.Series({"A": 0.01, "B": 0.009, "C": -0.01})
    comparison = bf.compare({f"run {name}": holding(returns, {name: 1.0}) for name in returns})

    with opened(comparison.save(tmp_path / "page.html")) as page:
        section = page.locator("section", has_text="Is the difference more than noise?")
        rows = [row.locator("td").all_inner_texts() for row in section.locator("tbody tr").all()]
        assert [row[2] for row in rows] == ["highest", "cannot be told apart", "behind"]
        best, rival, last = (row[0] for row in rows)
        assert last == "run C"
        assert page.locator("section").first.locator(".text").first.inner_text() == (
            f"Sharpe ratio: {best} is highest, but at 95% confidence it cannot be told from {rival}. "
            "It is ahead of run C."
        )
