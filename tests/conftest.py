import gc
import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

# Idle threads sleep at once. By default they spin, on a core that another worker needs.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")

# The first two compile different kernels, so no worker waits for another. The rest are too long to come last.
FIRST_FILES = [
    "test_wheel.py",
    "test_combinations.py",
    "test_book.py",
    "test_docs.py",
    "test_residual_sharpe.py",
    "test_live.py",
    "test_sweeps.py",
    "test_cluster.py",
    "test_sweep_ratios.py",
    "test_reruns.py",
]


def pytest_collection_modifyitems(items):
    places = {name: place for place, name in enumerate(FIRST_FILES)}
    items.sort(key=lambda item: places.get(item.path.name, len(places)))


def pytest_collection_finish():
    """What is loaded by now lives to the end, and need not be searched for garbage."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(scope="session")
def caches(tmp_path_factory):
    return tmp_path_factory.mktemp("caches")


@pytest.fixture(autouse=True)
def own_cache(caches, monkeypatch):
    """Every test starts with an empty cache, away from the user's."""
    # pytest's own `mktemp` lists all earlier folders to number the next.
    monkeypatch.setenv("BTFACTOR_CACHE", tempfile.mkdtemp(dir=caches))


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("BTFACTOR_DATA")
    if not folder:
        pytest.skip("BTFACTOR_DATA is not set")
    return Path(folder).resolve()
