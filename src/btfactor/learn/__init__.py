"""One torch training loop, batched ensembles and feature selection.

Names load on first use, so that a strategy that needs no network does not wait for torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from btfactor.learn.ensemble import Ensemble
    from btfactor.learn.training import as_tensor, choose_device, seeded, shuffled, train

__all__ = ["Ensemble", "as_tensor", "choose_device", "seeded", "shuffled", "train"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return getattr(import_module(f"{__name__}.{'ensemble' if name == 'Ensemble' else 'training'}"), name)
