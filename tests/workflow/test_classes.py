import sys

import pytest
from projects import LEARNER, logged, project, write

import btfactor as bf
from btfactor.workflow.config.classes import Classes, split_name

RULE = """
from __future__ import annotations

import btfactor as bf
from sizing import SIZE

class Rule(bf.Strategy):
    scale: float = 1.0

    def decide(self, view):
        return {"S0": SIZE * self.scale}
"""


def size(folder, name="./rule.py:Rule"):
    return Classes(folder).find(name)().decide(None)["S0"]


def test_edits_to_a_file_and_its_helper_are_seen_at_once(tmp_path):
    write(tmp_path / "rule.py", RULE)
    write(tmp_path / "sizing.py", "SIZE = 0.1")
    assert size(tmp_path) == 0.1
    write(tmp_path / "sizing.py", "SIZE = 0.2")
    assert size(tmp_path) == 0.2
    write(tmp_path / "rule.py", RULE.replace("1.0", "2.0"))
    assert size(tmp_path) == 0.4


def test_each_folder_has_its_own_helpers(tmp_path):
    write(tmp_path / "one/sizing.py", "SIZE = 0.1")
    write(tmp_path / "two/sizing/__init__.py", "from .inner import SIZE")
    write(tmp_path / "two/sizing/inner.py", "SIZE = 0.2")
    for name in ("one", "two", "three"):
        write(tmp_path / name / "rule.py", RULE)
    assert [size(tmp_path / name) for name in ("one", "two", "one")] == [0.1, 0.2, 0.1]
    with pytest.raises(bf.InputError, match=r"No module named 'sizing'\n.*rule.py, line 4: from sizing"):
        size(tmp_path / "three")


def test_an_import_inside_a_function_gets_no_other_folders_helper(tmp_path):
    late = RULE.replace("from sizing import SIZE\n", "")
    late = late.replace("return", "from sizing import SIZE\n        return")
    for name, value in ("one", 0.1), ("copy", 0.1), ("two", 0.2):
        write(tmp_path / name / "rule.py", late)
        write(tmp_path / name / "sizing.py", f"SIZE = {value}")
    classes = Classes(tmp_path)
    first = classes.find("one/rule.py")
    classes.find("copy/rule.py")
    with pytest.raises(bf.InputError, match=r"would find .*two.sizing.py in place of"):
        classes.find("two/rule.py")
    assert first().decide(None) == {"S0": 0.1}


def test_a_file_named_like_a_library_module_replaces_nothing(tmp_path):
    write(tmp_path / "random.py", RULE.replace("from sizing import SIZE", "SIZE = 0.5"))
    library = sys.modules["random"]
    assert size(tmp_path, "random.py") == 0.5
    assert sys.modules["random"] is library


def test_a_module_path_and_a_built_in_name_give_one_class(tmp_path):
    names = ["momentum", "momentum:Momentum", "btfactor.strategies.momentum:Momentum"]
    assert len({Classes(tmp_path).find(name) for name in names}) == 1


def test_a_windows_drive_is_not_a_separator():
    assert split_name(r"C:\work\rule.py:Rule") == (r"C:\work\rule.py", "Rule")
    assert split_name(r"C:\work\rule.py") == (r"C:\work\rule.py", "")


@pytest.mark.parametrize(
    ("code", "name", "message"),
    [
        (RULE, "./rules.py:Rule", "does not exist.*Did you mean 'rule.py'"),
        (RULE, "./rule.py:Rules", "no strategy class 'Rules'. Did you mean 'Rule'"),
        (RULE + "class Other(Rule): pass", "./rule.py", "several strategies"),
        ("class Rule: pass", "./rule.py:Rule", "no subclass of bf.Strategy"),
        ("x = 1\ndef f(:", "./rule.py:Rule", "rule.py, line 2: SyntaxError"),
        ("x = 1\nx / 0", "./rule.py:Rule", "ZeroDivisionError.*\n.*line 2: x / 0"),
        (RULE, "no_such_package.rule:Rule", "No module named 'no_such_package'"),
    ],
    ids=["file", "class", "ambiguous", "no strategy", "syntax", "exception", "module"],
)
def test_a_class_that_cannot_be_loaded(tmp_path, code, name, message):
    write(tmp_path / "rule.py", code)
    write(tmp_path / "sizing.py", "SIZE = 0.1")
    with pytest.raises(bf.InputError, match=message):
        Classes(tmp_path).find(name)


def test_workers_that_are_already_running_get_an_edited_helper(tmp_path):
    path = project(folder := tmp_path / "project", LEARNER)
    before = bf.run(path, jobs=2)
    write(folder / "scoring.py", "def centred(values):\n    return values.mean() - values\n")
    after = bf.run(path, jobs=2)
    workers = set(logged(folder, "fit"))
    serial = bf.run(path, jobs=1, cache=False)
    assert set(logged(folder, "fit")) - workers, "the first two runs fitted in this process"
    assert after.equity.equals(serial.equity)
    assert not after.equity.equals(before.equity)
