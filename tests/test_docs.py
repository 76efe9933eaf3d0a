import re
from pathlib import Path

import pytest

import btfactor as bf

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("strategies/*/README.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", ["README.md", "docs/strategies.md", "docs/learning.md"])
def test_the_python_examples_run_and_trade(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scope = {"__name__": "example"}
    for block in blocks(page, "python"):
        exec(block, scope)
    assert len(scope["result"].trades) > 100


def test_the_audit_example_finds_its_leak():
    scope = {"__name__": "example"}
    exec(*blocks("docs/audit.md", "python"), scope)
    assert not scope["report"].passed


@pytest.mark.parametrize("block", blocks("docs/yaml.md", "yaml"), ids=["one strategy", "blend"])
def test_the_yaml_examples_run_and_trade(block, tmp_path):
    (tmp_path / "example.yaml").write_text(block)
    assert len(bf.run(tmp_path / "example.yaml").trades) > 100


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        assert not anchor or anchor in anchors(path), f"{target}#{anchor}"
