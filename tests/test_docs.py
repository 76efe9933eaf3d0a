"""Every example of the manual is run, in the order of its page."""

import importlib
import re
import runpy
import shlex
import shutil
from collections import Counter
from pathlib import Path

import desk
import pandas as pd
import pytest

import btfactor as bf
from btfactor.cli import main
from btfactor.workflow.config.document import parse, to_yaml
from btfactor.workflow.orders import sessions

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("strategies/*/README.md"))]
TUTORIAL = ROOT / "docs" / "tutorial.md"
EXAMPLE = re.compile(
    r"^```(python|yaml)\n(.*?)^```|^(?:    )?btfactor (?!reads)([^\n\[]*)$", re.MULTILINE | re.DOTALL
)
# These need a network, a cluster, real data or a long time. Their options are checked.
NOT_RUN = re.compile(
    r"^fetch|--cluster|^demo|^audit runs/|(direction|timing|sharpe|boosting|factors)/|selection/(csi|qlib)"
    r"|allocation/(risk_parity|sixty_forty)|runs/parity|factor_portfolio/jkp|trend/futures"
)


def title(page):
    return str(page.relative_to(ROOT))


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    desk.write_files(folder := tmp_path_factory.mktemp("desk"))
    return folder


def run_python(code, scope):
    before = dict(scope)
    exec(code, scope)
    for name, value in scope.items():
        if value is not before.get(name) and isinstance(value, bf.Result):
            assert len(value.trades) > 100, name
    # A class that the example only defines must work too.
    for name in re.findall(r"^class (\w+)\(bf.Strategy\)", code, re.MULTILINE):
        if f"{name}()" not in code:
            assert len(bf.backtest(scope[name](), scope["market"], start="2024-01-01").trades) > 10, name


def run_yaml(text):
    """A fragment is set into a working configuration."""
    values = parse(text, "the example")[0]
    if not values.setdefault("data", {}).keys() & {"prices", "returns", "synthetic", "futures"}:
        values["data"] |= desk.DATA
    path = Path(f"{values.get('name', 'momentum')}.yaml")
    path.write_text(to_yaml({"strategy": "momentum", "start": "2019-01-01"} | values))
    assert len(bf.run(path).trades) > 50


def run_command(line, capsys):
    for command in line.split("&& btfactor"):
        arguments = shlex.split(command, comments=True)
        with pytest.raises(SystemExit) as end:
            main([*arguments, "--help"] if NOT_RUN.search(command) else arguments)
        assert end.value.code == 0, (command, capsys.readouterr())


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page != TUTORIAL and EXAMPLE.search(page.read_text())], ids=title
)
def test_the_examples_run(page, files, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "desk"))
    monkeypatch.setenv("HOME", str(Path.cwd()))
    monkeypatch.setattr(sessions, "now", lambda: pd.Timestamp("2025-01-01 12:00", tz="UTC"))
    scope = {}
    for language, block, command in EXAMPLE.findall(page.read_text()):
        if language == "python":
            scope = scope or desk.variables()
            run_python(block, scope)
        elif language == "yaml":
            run_yaml(block)
        else:
            run_command(command, capsys)


def test_the_tutorial_runs_in_an_empty_folder_and_prints_what_it_quotes(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "160")
    text = TUTORIAL.read_text()
    blocks = re.compile(r"(?:as `([\w.]+)`:\n\n)?^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
    printed = ""
    for name, language, block in blocks.findall(text):
        if name:
            Path(name).write_text(block)
        elif language == "sh":
            for line in block.splitlines():
                run_command(line.removeprefix("btfactor "), capsys)
            printed = " ".join("\n".join(capsys.readouterr()).split())
        else:
            assert language == "text", block
            # Lines may be left out, or wrapped elsewhere, but they keep their order.
            lines = [re.escape(" ".join(line.split())) for line in block.splitlines()]
            assert re.search(".*".join(filter(None, lines)), printed), f"{block}\nis not in\n{printed}"
    figures = re.compile(r"\d+\.\d+")
    quoted = "".join(block for _, _, block in blocks.findall(text))
    assert set(figures.findall(blocks.sub("", text))) <= set(figures.findall(quoted))


@pytest.fixture(scope="module")
def reference():
    return runpy.run_path(str(ROOT / "docs" / "make_api.py"))


def test_the_api_reference_is_current(reference):
    is_current = (ROOT / "docs" / "api.md").read_text() == reference["page"]() + "\n"
    assert is_current, "docs/api.md is stale. Run: make api"


def test_every_public_name_is_described(reference):
    for entries in reference["sections"]().values():
        for heading, module, name in entries:
            parts = reference["entry"](module, name)
            assert any(part and not part.startswith(("```", "|")) for part in parts), heading


def test_no_member_has_a_blank_description():
    assert not re.findall(r"^\| (`\w+`) .*\|  \|$", (ROOT / "docs" / "api.md").read_text(), re.MULTILINE)


def test_the_reference_gives_every_parameter_of_the_built_in_strategies(reference):
    for heading, module, name in reference["built_ins"]():
        text = "\n".join(reference["entry"](module, name))
        listed = set(re.findall(r"^\| `(\w+)` ", text, re.MULTILINE))
        parameters = set(getattr(importlib.import_module(module), name).parameter_names())
        # Any strategy that forecasts has `portfolio`, whether or not it declares it.
        assert listed | {"portfolio"} == parameters | {"portfolio"}, heading


def test_the_manual_stays_short():
    words = {title(page): len(page.read_text().split()) for page in PAGES if page.name != "api.md"}
    assert sum(words.values()) < 32_000, words


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    counts = Counter(re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles)
    return {
        f"{name}-{repeat}" if repeat else name for name, count in counts.items() for repeat in range(count)
    }


@pytest.mark.parametrize("page", PAGES, ids=title)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        assert not anchor or anchor in anchors(path), f"{target}#{anchor}"
