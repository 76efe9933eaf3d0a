"""Reading users' files: one reader, with vendors' layouts described as data."""

from typing import TYPE_CHECKING, Any

from btfactor.data.files.spec import DataSpec

if TYPE_CHECKING:
    from btfactor.data.files.load import load_market, read_holdings, read_market, read_weights

__all__ = ["DataSpec", "load_market", "read_holdings", "read_market", "read_weights"]


def __getattr__(name: str) -> Any:
    # The schema is needed to check a configuration, long before pandas is.
    if name in __all__:
        from btfactor.data.files import load

        return getattr(load, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
