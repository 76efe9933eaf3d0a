"""The built wheel, away from the checkout, in a folder where numba can keep nothing."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LEFT_OUT = shutil.ignore_patterns("__pycache__", "*.egg-info")
SMALL_KERNEL = "import btfactor; print(btfactor.long_short([1, 2], 0.5))"


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("source")
    for name in ("src", "strategies"):
        shutil.copytree(ROOT / name, folder / name, ignore=LEFT_OUT)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    return folder


@pytest.fixture(scope="module")
def site(source, tmp_path_factory):
    work = shutil.copytree(source, tmp_path_factory.mktemp("build") / "source")
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    built = subprocess.run([sys.executable, "-c", build], cwd=work, capture_output=True, text=True)
    assert built.returncode == 0 and "Warning" not in built.stderr, built.stderr
    with zipfile.ZipFile(*work.glob("dist/*.whl")) as wheel:
        wheel.extractall(folder := tmp_path_factory.mktemp("site"))
    # A file in the folder's place stops root too, which permissions would not.
    for package in folder.rglob("__init__.py"):
        package.with_name("__pycache__").touch()
    return folder


def python(site, folder, *arguments, home=None, cores=1):
    """With one core it starts no helpers, which would compile kernels that these tests never call."""
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    home = str(home or folder)
    environment |= {"PYTHONPATH": str(site), "HOME": home, "XDG_CACHE_HOME": home}
    environment["NUMBA_NUM_THREADS"] = str(cores)
    done = subprocess.run(
        [sys.executable, *arguments], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done


def names(folder):
    return {
        path.relative_to(folder)
        for path in folder.rglob("*")
        if path.is_file() and path.name != "__pycache__"
    }


def test_the_wheel_has_every_file(source, site):
    strategies = {"strategies" / name for name in names(source / "strategies")}
    assert names(site / "btfactor") == names(source / "src" / "btfactor") | strategies
    assert {Path("py.typed"), Path("schema.json")} <= names(site / "btfactor")


def test_a_read_only_install_compiles_once_says_so_and_is_then_silent(site, tmp_path):
    assert str(site) in python(site, tmp_path, "-c", "import btfactor; print(btfactor.__file__)").stdout
    assert python(site, tmp_path, "-m", "btfactor", "new", "trend").stderr == ""
    first, second = (python(site, tmp_path, "-m", "btfactor", "run", "trend/config.yaml") for _ in range(2))
    assert first.stderr.startswith("Compiling") and first.stderr.count("\n") == 1
    assert second.stderr == ""
    assert first.stdout == second.stdout
    assert (tmp_path / "runs" / "trend" / "report.html").exists()


def test_its_helpers_say_nothing(site, tmp_path):
    done = python(site, tmp_path, "-c", SMALL_KERNEL, cores=2)
    assert done.stderr.startswith("Compiling") and done.stderr.count("\n") == 1


def test_the_studies_can_be_copied_out(site, tmp_path):
    python(site, tmp_path, "-m", "btfactor", "new", "studies", "--from", "factor_timing")
    assert (tmp_path / "studies" / "jkp.yaml").read_text() == (
        ROOT / "strategies/factor_timing/jkp.yaml"
    ).read_text()


def test_with_nowhere_to_keep_kernels_it_runs_and_gives_the_remedy(site, tmp_path):
    (home := tmp_path / "file").touch()
    done = python(site, tmp_path, "-c", SMALL_KERNEL, home=home)
    assert done.stdout.split() == ["[-0.5", "0.5]"]
    assert "NUMBA_CACHE_DIR" in done.stderr
