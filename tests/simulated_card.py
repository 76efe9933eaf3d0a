"""A GPU for machines without one. It computes on the CPU, and refuses what a card refuses.

Its tensors claim the `meta` device, the only other one whose gradients a CPU build of torch can follow.
Like MPS, it has no float64. It shows that tensors are in the right place, and nothing about a card's kernels.
"""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

CARD = torch.device("meta")
aten = torch.ops.aten
# A card's tensor may be copied to and from the CPU, or indexed by positions that are there.
COPIES = aten.copy_, aten._to_copy
INDEXING = aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_


class OnCard(torch.Tensor):
    is_mps = True
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, stored):
        if stored.dtype == torch.float64:
            raise TypeError("The card has no float64.")
        layout = {"strides": stored.stride(), "storage_offset": stored.storage_offset()}
        tensor = cls._make_wrapper_subclass(cls, stored.shape, dtype=stored.dtype, device=CARD, **layout)
        tensor.stored = stored
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return perform(operation, args, kwargs or {})


def perform(operation, args, kwargs):
    tensors = [each for each in tree_leaves((args, kwargs)) if torch.is_tensor(each)]
    wrappers = {id(each.stored): each for each in tensors if isinstance(each, OnCard)}
    strays = [each for each in tensors if not isinstance(each, OnCard) and each.ndim]
    if operation.overloadpacket in INDEXING and isinstance(args[0], OnCard):
        strays = [each for each in strays if each.is_floating_point()]
    if wrappers and strays and operation.overloadpacket not in COPIES:
        raise RuntimeError(f"{operation} was given tensors on the card and on the CPU.")
    stays = kwargs["device"] == CARD if kwargs.get("device") else bool(wrappers)
    if kwargs.get("device"):
        kwargs = kwargs | {"device": torch.device("cpu")}
    args, kwargs = tree_map_only(OnCard, lambda each: each.stored, (args, kwargs))
    result = operation(*args, **kwargs)
    if operation.overloadpacket == aten.copy_:
        return tensors[0]
    if not stays:
        return result
    return tree_map_only(
        torch.Tensor, lambda each: wrappers[id(each)] if id(each) in wrappers else OnCard(each), result
    )


class SimulatedCard(TorchDispatchMode):
    """Inside it, tensors can be made on `CARD` or moved there."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        return perform(operation, args, kwargs or {})
