from textwrap import dedent

import pytest


@pytest.fixture
def write(tmp_path):
    """Write indented text to a file in the test's folder, and give its path."""

    def write(text, name="data.csv", encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(dedent(text).lstrip("\n").encode(encoding))
        return path

    return write
