"""The comparison and the page of runs, as a reader uses them."""

import pickle
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from browser import chromium, opened
from report_runs import holding, random_returns

import btfactor as bf

JOURNAL = Path(__file__).parents[1] / "workflow" / "journal_1" / "live"
ODD = "javascript:alert(1) #?%41 & 'é\" <b>"
RETURNS = random_returns("monthly", 120).add([0.0115, 0.009, -0.01])


@pytest.fixture(scope="module", autouse=True)
def one_browser():
    with chromium():
        yield


def saved(result, folder, **words):
    """With a stand-in for its tear sheet, which has the run's Sharpe ratio as its title."""
    bf.save(result, folder, report=False, **words)
    (folder / "report.html").write_text(f"<title>{result.metrics['sharpe']}</title>")
    return result


def target(link):
    return Path(unquote(urlsplit(link.evaluate("link => link.href")).path))


def first_cells(table):
    return [
        text.split("\n")[0] for text in table.locator("td:first-child").filter(visible=True).all_inner_texts()
    ]


def test_a_comparison_leads_to_tear_sheets_and_causes_and_hides_runs(tmp_path, monkeypatch):
    desk = tmp_path / "desk"
    desk.mkdir()
    monkeypatch.chdir(desk)
    runs = {
        ODD: saved(holding(RETURNS, {"A": 1.0}, costs={"trade_bps": 5}), Path(ODD)),
        "rival": holding(RETURNS, {"B": 1.0}, costs={"trade_bps": 5}, limits={"gross": 2}),
        "poor": saved(holding(RETURNS, {"C": 1.0}, costs={"trade_bps": 9}), Path("runs/poor")),
        "worse": holding(RETURNS, {"C": 1.0, "A": -0.2}, {"notes": ["Odd."]}, costs={"trade_bps": 9}),
    }
    bf.save(runs["rival"], "runs/rival", report=False)
    comparison = bf.compare(runs)
    assert comparison.table["sharpe"].is_monotonic_decreasing
    comparison.save("comparison.html")
    monkeypatch.chdir(tmp_path)
    moved = desk.rename(tmp_path / "moved")

    with opened(moved / "comparison.html") as page:
        verdict = page.locator("section").first
        summary = page.locator("table.runs")
        why = page.locator(".option").filter(visible=True)
        settings = page.locator("table.settings")

        def hide(name):
            page.locator(".legend").first.get_by_role("button", name=name, exact=True).click()

        def shown_settings():
            return settings.locator("th").filter(visible=True).all_inner_texts()[1:]

        assert summary.locator("td small").all_inner_texts() == [
            ODD,
            "runs/rival (no report)",
            "runs/poor",
            "not saved",
        ]
        links = summary.get_by_role("link").all()
        assert [link.inner_text() for link in links] == [ODD, "poor"]
        assert list(map(target, links)) == [moved / ODD / "report.html", moved / "runs/poor/report.html"]
        assert "cannot be told from rival. It is ahead of poor and worse." in verdict.inner_text()

        page.get_by_label("Explain").select_option(label="rival against poor")
        annual = comparison.gap("rival", "poor").annual
        assert (
            why.locator(".text").inner_text().startswith(f"rival earned {annual:.2%} a year more than poor")
        )
        assert why.locator("tbody tr:last-child td:last-child").all_inner_texts()[:3] == [f"{annual:.2%}"] * 3

        assert shown_settings() == ["costs.trade_bps", "limits.gross"]
        hide("rival")
        assert shown_settings() == ["costs.trade_bps"]
        assert f"{ODD} is highest. It is ahead of poor and worse." in verdict.inner_text()
        assert why.locator(".text").inner_text().startswith(f"{ODD} earned")
        hide("poor")
        assert "It is ahead of worse." in verdict.inner_text()
        hide("poor")
        hide(ODD)
        assert "The highest run is hidden" in verdict.inner_text()
        assert why.locator(".text").inner_text().startswith("poor earned")
        shown = " ".join(page.locator("section").all_inner_texts())
        assert "No setting differs" in shown and "a hidden run" not in shown
        assert shown.count("rival") == page.locator(".legend").get_by_text("rival").count()

        page.get_by_role("button", name="Show all").click()
        assert shown_settings() == ["costs.trade_bps", "limits.gross"]
        assert "cannot be told from rival. It is ahead of poor and worse." in verdict.inner_text()


def test_the_page_of_runs_sorts_filters_and_opens(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, bps in ("A", 5), ("B", 50), ("C", 5):
        run = holding(RETURNS, {name: 1.0}, costs={"trade_bps": bps}, name=f"<i>{name}")
        saved(run, Path("runs", ODD if name == "A" else name), note=f"{name}\x1b </td>", tags=f"tag{name}")
    Path("runs/C/report.html").unlink()
    (shutil.copytree("runs/B", Path("runs/broken")) / "metrics.json").write_text("{")
    for name in ("fund", "busy", "torn"):
        shutil.copytree(JOURNAL, Path("live", name))
    Path("live/fund/reconciliation.html").touch()
    Path("live/busy/run/report.html").touch()
    Path("live/torn/journal.sqlite").write_text("not a database")
    monkeypatch.setattr(pickle, "loads", None)

    with closing(sqlite3.connect("live/busy/journal.sqlite")) as morning, pytest.warns(match="Not listed"):
        morning.execute("BEGIN IMMEDIATE")
        [(equity,)] = morning.execute("SELECT equity FROM mornings ORDER BY morning DESC LIMIT 1")
        table = bf.runs(out="pages")

    with opened(tmp_path / "pages/runs.html") as page:
        accounts, runs = page.locator("table").all()
        assert first_cells(accounts) == ["live/busy", "live/fund"]
        assert accounts.locator("td").last.inner_text() == f"{equity:,.0f}"
        assert [str(target(link).relative_to(tmp_path)) for link in page.locator("table a").all()] == [
            "live/busy/run/report.html",
            "live/fund/reconciliation.html",
            "runs/B/report.html",
            f"runs/{ODD}/report.html",
        ]
        broken, torn = page.locator("li").all_inner_texts()
        assert broken.startswith("runs/broken is damaged") and torn.startswith("live/torn")
        assert "<i>C" in runs.inner_text() and "C\\x1b </td>" in runs.inner_text()

        runs.get_by_role("button", name="Sharpe ratio").click()
        assert first_cells(runs) == list(table.sort_values("sharpe", ascending=False).index)
        page.get_by_label("Sort by a setting").select_option("costs.trade_bps")
        assert runs.locator("td:nth-child(2)").all_inner_texts() == ["5", "5", "50"]
        runs.get_by_role("button", name="costs.trade_bps").click()
        assert first_cells(runs)[0] == "runs/B"
        for typed, expected in {
            "trade_bps > 9 from < 2020-02-01": ["runs/B"],
            "TAGB": ["runs/B"],
            "trade_bps = 5": [f"runs/{ODD}", "runs/C"],
            "sharpe > 0 trade_bps=5": [f"runs/{ODD}"],
            "annual_return<-5%": ["runs/C"],
        }.items():
            page.get_by_label("Filter").last.fill(typed)
            assert first_cells(runs) == expected
        assert page.locator("output").last.inner_text().strip() == "1 of 3 match"


def test_back_finds_the_pages_as_they_were_left_and_print_keeps_the_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runs = {
        name: saved(holding(RETURNS, {name: 1.0}, costs={"trade_bps": bps}), Path("runs", name))
        for name, bps in {"A": 5, "B": 1, "C": 9}.items()
    }
    bf.compare(runs | {"D": holding(RETURNS[1:], {"C": 2.0})}).save("comparison.html")
    bf.runs(out="runs.html")

    def there_and_back(page, name):
        page.get_by_role("link", name=name, exact=True).first.click()
        page.wait_for_url("**/report.html")
        page.go_back()

    with chromium() as browser, browser.new_page() as page:
        page.goto((tmp_path / "comparison.html").as_uri())
        page.get_by_label("Explain").select_option(label="B against C")
        page.locator(".legend").first.get_by_role("button", name="D", exact=True).click()
        there_and_back(page, "B")
        page.get_by_text("Hidden: D.").wait_for()
        assert page.locator(".option .text").filter(visible=True).inner_text().startswith("B earned")
        page.get_by_role("button", name="Show all").click()
        page.emulate_media(media="print")
        assert "[A, B, C]" in page.locator(".notice", has_text="Common dates").inner_text()
        page.emulate_media(media="screen")

        page.goto((tmp_path / "runs.html").as_uri())
        page.get_by_label("Filter").fill("trade_bps < 9")
        page.get_by_label("Sort by a setting").select_option("costs.trade_bps")
        there_and_back(page, "runs/B")
        page.get_by_text("2 of 3 match").wait_for()
        assert first_cells(page.locator("table")) == ["runs/B", "runs/A"]
