import numpy as np
import pandas as pd
import pytest
from browser import chromium, opened
from report_runs import holding, random_returns

import btfactor as bf
from btfactor.report.charts import line_chart
from btfactor.report.page import Page, Row, Section
from btfactor.report.tables import Table

NAMES = [
    "<script>",
    "</script><img src=x onerror=alert(1)>",
    '<a href="page.html">link</a>',
    "<b>AT&amp;T</b>",
    "%{y} {{ 7 * 7 }} $x$",
    "0700",
]
FITS_THE_WINDOW = "document.documentElement.scrollWidth <= innerWidth"
IN_VIEW = "each => Math.abs(each.getBoundingClientRect().top - innerHeight / 2) < innerHeight / 2"
OWN_TEXTS = "cells => cells.map(cell => cell.firstChild.textContent.trim())"
# Wherever a table is scrolled to: whether its names are in view, and the texts that show in part.
SCROLLED = """async scroller => {
  const found = { namesInView: true, cut: [], seen: new Set() };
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


@pytest.fixture(scope="module", autouse=True)
def one_browser():
    with chromium():
        yield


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


def dates_in_view(figure):
    return pd.to_datetime(drawn(figure, "chart.layout.xaxis.range"), format="mixed")


def drag(figure, start, end):
    """Between two shares of the chart's width."""
    area = figure.locator(".nsewdrag")
    area.scroll_into_view_if_needed()
    box = area.bounding_box()
    mouse = figure.page.mouse
    mouse.move(box["x"] + start * box["width"], box["y"] + 50)
    mouse.down()
    mouse.move(box["x"] + end * box["width"], box["y"] + 90, steps=3)
    mouse.up()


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
        drag(growth, 0.7, 0.9)
        reset.wait_for()
        first, last = drawn(growth, "chart.layout.xaxis.range")
        inside = wealth[first:last]
        low, high = 10 ** np.array(drawn(growth, "chart.layout.yaxis.range"))
        assert 0.95 * inside.min() < low < inside.min() and inside.max() < high < 1.05 * inside.max()
        reset.press("Enter")
        reset.wait_for(state="hidden")
        assert drawn(growth, "chart.layout.yaxis.range") == pytest.approx(whole)

        start, end = dates_in_view(growth)
        page.keyboard.press("Enter")  # the focus has moved to "Zoom in"
        for _ in range(2):
            growth.get_by_role("button", name="Move right").press("Enter")
        assert abs(dates_in_view(growth) - pd.DatetimeIndex([start + (end - start) / 2, end])).max().days == 0
        assert 10 ** drawn(growth, "chart.layout.yaxis.range[0]") > 1

        months.locator("[data-detail='0']").click()
        send = months.get_by_role("button", name="Show on the chart")
        send.press("Enter")
        assert list(dates_in_view(growth).strftime("%Y-%m-%d")) == ["2020-01-28", "2020-03-04"]
        assert growth.locator(".shapelayer path").count() == 1
        assert 0 <= growth.bounding_box()["y"] < 100
        page.go_back()
        page.wait_for_function(IN_VIEW, arg=send.element_handle())


def test_each_drag_zooms_on_what_is_under_it_and_a_zoomed_chart_says_so(tmp_path):
    lines = (1.001 + random_returns(periods=2000)).cumprod()
    sections = [Section("Growth", [line_chart("Lines", lines, log=True)])]

    with opened(Page("Zoom", sections).save(tmp_path / "page.html")) as page:
        chart = figure(page, "Lines")
        assert chart.locator(".js-line").last.evaluate("line => line.style.stroke") == "rgb(31, 92, 153)"
        whole = dates_in_view(chart)
        for start, end in (0.5, 0.75), (0.8, 0.95), (0.4, 0.6):
            first, last = dates_in_view(chart)
            drag(chart, start, end)
            wanted = pd.DatetimeIndex([first + share * (last - first) for share in (start, end)])
            assert abs(dates_in_view(chart) - wanted).max() < (last - first) / 100

        first, last = dates_in_view(chart)
        page.emulate_media(media="print")
        assert f"Zoomed in on {first:%Y-%m-%d} to {last:%Y-%m-%d}" in chart.inner_text()
        page.emulate_media(media="screen")

        out = chart.get_by_role("button", name="Zoom out")
        out.press("Enter")
        assert np.ptp(dates_in_view(chart).to_numpy()) / (last - first) == pytest.approx(2)
        for _ in range(7):
            page.keyboard.press("Enter")
        assert dates_in_view(chart).equals(whole)
        assert not out.is_visible() and "Zoomed" not in chart.inner_text()


@pytest.mark.parametrize("width", [375, 1200])
def test_every_column_of_a_wide_table_is_reached_by_keyboard_and_printed(tmp_path, width):
    columns = [f"Heading{number}" for number in range(30)]
    frame = pd.DataFrame(np.arange(90).reshape(3, 30) + 1000.5, ["Low", "High", "Total"], columns)
    table = Table("Wide", frame, ",.1f", sortable=True, totals=["Total"])
    sections = [Section("Tables", [Row([Table("Narrow", frame.iloc[:, :2]), table])])]

    with opened(Page("Wide", sections).save(tmp_path / "page.html"), width) as page:
        wide = figure(page, "Wide")
        legible = wide.locator("th:not(.cut) button")
        assert page.evaluate(FITS_THE_WINDOW)
        assert f"{31 - legible.count()} more columns" in wide.locator(".pager").inner_text()
        seen = set()
        wide.get_by_role("region").focus()
        while not seen >= set(legible.all_text_contents()):
            seen |= set(legible.all_text_contents())
            page.keyboard.press("ArrowRight")
        assert seen == {"", *columns}

        for name in ["", *columns[:15]]:
            page.keyboard.press("Tab")
            assert wide.locator("th:not(.cut) button:focus").all_text_contents() == [name]
        page.keyboard.press("Enter")
        assert wide.locator("td:first-child").all_text_contents() == ["High", "Low", "Total"]

        page.evaluate("dispatchEvent(new Event('beforeprint'))")
        page.emulate_media(media="print")
        parts = wide.locator("table").filter(visible=True).all()
        assert [text for part in parts for text in part.locator("th").all_text_contents()[1:]] == columns
        for part in parts:
            assert part.locator("td:first-child").all_text_contents() == ["High", "Low", "Total"]
            assert part.bounding_box()["width"] <= 701  # of A4 between its margins


@pytest.mark.parametrize("in_notebook", [False, True])
def test_back_returns_from_a_section_to_the_top(tmp_path, in_notebook):
    tall = Table("", pd.DataFrame({"Row": range(60)}))
    shown = Page("Long", [Section(title, [tall]) for title in ("First", "Second", "Third")])
    path = tmp_path / "page.html"
    path.write_text(shown._repr_html_() if in_notebook else shown.html, encoding="utf-8")

    with opened(path) as page:
        frame = page.frames[-1]
        frame.get_by_role("link", name="Third").click()
        assert frame.evaluate("scrollY") > 2000
        frame.evaluate("history.back()")
        frame.wait_for_function("() => scrollY === 0")
        assert frame.inner_text("h1") == "Long"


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


def test_a_caveat_leads_to_its_events_and_a_limit_that_held_says_so(tmp_path):
    """Two names cannot make up the net exposure, and the last request is twice the position limit."""
    returns = random_returns("monthly", 40) * 0
    weights = pd.DataFrame(0.3, returns.index, returns.columns)
    weights.iloc[5] = [0.3, 0.0, 0.0]
    weights.iloc[3] = [0.3, 0.3, 0.0]
    weights.iloc[-1] = [0.3, 0.6, 0.3]
    limits = {"position": 0.3, "net": [0.9, 0.9]}
    run = bf.replay(weights, bf.Market.from_returns(returns), delay=0, limits=limits)
    days = returns.index.strftime("%Y-%m-%d")

    def listed():
        return [row.split("\t") for row in events.locator(".details tbody tr").all_inner_texts()]

    with opened(bf.tear_sheet(run).save(tmp_path / "page.html")) as page:
        events = page.locator("section", has=page.locator("h2", has_text="Events"))
        events.locator("tr", has_text="limits.position").get_by_role("button", name="Limit kept").click()
        assert listed() == [[days[-1], "B", "30.00%", "60.00%", "30.00%"]]
        assert events.get_by_role("button", name="Limit kept").count() == 1

        caveat = page.locator(".notice", has_text="Limits breached")
        assert f"The worst was on {days[5]}: limits.net" in caveat.inner_text()
        caveat.get_by_role("link").press("Enter")
        assert page.evaluate("document.activeElement.textContent") == "Limit breached: limits.net"
        assert listed() == [[days[5], "", "0.3", "0.9", "0.6"], [days[3], "", "0.6", "0.9", "0.3"]]
        page.go_back()
        page.wait_for_function(IN_VIEW, arg=caveat.element_handle())


def test_the_fama_macbeth_table_sorts_and_says_what_survives(tmp_path):
    true, other, luck, returns = (random_returns("monthly", 60, range(60), seed) - 0.001 for seed in range(4))
    market = bf.Market.from_returns(returns.rename(columns=str) + 0.3 * true.shift(1).fillna(0).to_numpy())
    factors = {"proxy": true + other, "luck": luck, "true": true}
    factors = {name: scores.rename(columns=str) for name, scores in factors.items()}
    study = bf.factor_study(factors, market, fama_macbeth=True)

    with opened(study.save(tmp_path / "page.html")) as page:
        section = page.locator("section", has=page.locator("h2", has_text="Fama-MacBeth"))
        verdict = section.locator(".text").inner_text()
        assert "1 of the 3 slopes survives at the 5% level: true (t " in verdict
        assert verdict.endswith("on their own spread, but not here: proxy.")
        section.get_by_role("button", name="t", exact=True).press("Enter")
        order = study.fama_macbeth["t"].sort_values(ascending=False).index
        assert section.locator("td:first-child").all_text_contents() == list(order)
