"""Files that appear whole or not at all."""

import uuid
from pathlib import Path


def beside(path: Path, purpose: str) -> Path:
    """A hidden name in the same folder, from which a rename is one step."""
    return path.with_name(f".{path.name[:80]}.{purpose}-{uuid.uuid4().hex[:8]}")


def write_whole(path: Path, data: bytes | str) -> Path:
    """Create or replace a file in one step, and its folder if need be. Text is written as UTF-8."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = beside(path, "partial")
    try:
        partial.write_bytes(data.encode() if isinstance(data, str) else data)
        return partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
