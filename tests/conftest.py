import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    """Every test starts with an empty cache, away from the user's."""
    monkeypatch.setenv("BTFACTOR_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("BTFACTOR_DATA")
    if not folder:
        pytest.skip("BTFACTOR_DATA is not set")
    return Path(folder).resolve()
