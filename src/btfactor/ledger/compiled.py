"""The decorators for the kernel's entry point and its parts."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

_KERNEL_MODULES = ("codes", "frictions", "projection", "shaping")

# Only compiled code calls a part, so it needs no entry for Python and no cache of its own.
part = numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, error_model="numpy")


def entry_point(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile and cache `function` with its parts.

    numba's cache watches only the function's own file, and would go on using old parts after an edit or an
    upgrade. It names its files after the function, so the name is made to change with their source.
    """
    source = b"".join(Path(__file__).with_name(f"{name}.py").read_bytes() for name in _KERNEL_MODULES)
    function.__qualname__ += f"_{hashlib.sha256(source).hexdigest()[:12]}"
    return numba.njit(cache=True, no_cfunc_wrapper=True)(function)
