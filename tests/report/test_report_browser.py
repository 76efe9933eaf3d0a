import pandas as pd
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
            assert table.locator("td:first-child").all_text_contents() == [*(NAMES[i] for i in order), "idle"]
