"""How the kernel and its parts are compiled."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

_PARTS = ("codes", "frictions", "projection", "risk", "shaping")
_VERSION = hashlib.sha256(b"".join(Path(__file__).with_name(f"{name}.py").read_bytes() for name in _PARTS))


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile and cache `function`.

    numba's cache watches only a function's own file, and would go on calling old parts after an edit or an
    upgrade. It names its files after the function, so the name is made to change with their source.
    """
    function.__qualname__ += f"_{_VERSION.hexdigest()[:12]}"
    return numba.njit(cache=True, error_model="numpy")(function)
