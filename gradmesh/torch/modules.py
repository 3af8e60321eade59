"""A module's parameters, buffers and mode, as a run reads and writes them."""

import copy
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from gradmesh_core.arrays import Array
from gradmesh_core.errors import InputError
from gradmesh_core.jobs.result import Result

M = TypeVar("M", bound=nn.Module)


def trained(module: M, result: Result) -> M:
    """A copy of `module`, in eval mode, with the parameters and buffers of a result that trained its like."""
    module = copy.deepcopy(module)
    parameters = trainable(module)
    names = averaged_buffers(module)
    sizes = [p.numel() for p in parameters]
    buffers = np.zeros(0) if result.buffers is None else result.buffers
    if sum(sizes) != len(result.parameters) or len(read_buffers(module, names)) != len(buffers):
        raise InputError(
            f"the result's {len(result.parameters):,} parameters and {len(buffers):,} buffers "
            "do not fit this module"
        )
    for p, values in zip(parameters, np.split(result.parameters, np.cumsum(sizes)[:-1]), strict=True):
        p.data.copy_(torch.tensor(values).view(p.shape))
    write_buffers(module, names, buffers)
    return module.eval()


def trainable(module: nn.Module) -> list[nn.Parameter]:
    return [p for p in module.parameters() if p.requires_grad]


def light_copy(module: M) -> M:
    """A copy whose frozen parameters share the original's memory, as they may be most of a large model."""
    shared: dict[int, Any] = {
        id(p): nn.Parameter(p.data, requires_grad=False)
        for p in module.parameters()
        if type(p) is nn.Parameter and not p.requires_grad
    }
    for layer in module.modules():
        if isinstance(layer, nn.Embedding | nn.EmbeddingBag) and layer.max_norm is not None:
            shared.pop(id(layer.weight), None)  # its forward pass rewrites it
    return copy.deepcopy(module, shared)


def batch_norms(module: nn.Module) -> list[_BatchNorm]:
    """The layers that normalise by the statistics of the batch at hand."""
    layers = (layer for layer in module.modules() if isinstance(layer, _BatchNorm))
    return [layer for layer in layers if layer.training or layer.running_mean is None]


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """Eval mode with no gradients. Afterwards each layer has the mode that it had."""
    training = [layer for layer in module.modules() if layer.training]
    try:
        for layer in training:
            layer.training = False
        with torch.no_grad():
            yield
    finally:
        for layer in training:
            layer.training = True


def averaged_buffers(module: nn.Module) -> list[str]:
    """The buffers that sites average: those in the state dict, but for masks."""
    saved = module.state_dict()
    return [
        name
        for name, buffer in module.named_buffers()
        if name in saved
        and buffer.dtype != torch.bool
        and not buffer.is_complex()
        and buffer.isfinite().all()
    ]


def read_buffers(module: nn.Module, names: list[str]) -> Array:
    values = np.zeros(sum(module.get_buffer(name).numel() for name in names))
    for buffers, places in _by_type(module, names):
        flat = torch.cat([buffer.detach().reshape(-1) for buffer in buffers])
        values[places] = flat.cpu().double().numpy()
    return values


def write_buffers(module: nn.Module, names: list[str], values: Array) -> None:
    for buffers, places in _by_type(module, names):
        own = values[places] if buffers[0].is_floating_point() else values[places].round()
        flat = torch.from_numpy(own).to(buffers[0].dtype).to(buffers[0].device)
        for buffer, part in zip(buffers, flat.split([each.numel() for each in buffers]), strict=True):  # type: ignore[no-untyped-call]
            buffer.data.copy_(part.view(buffer.shape))


def _by_type(module: nn.Module, names: list[str]) -> list[tuple[list[Tensor], Array]]:
    """The buffers of each type, and their places among all the buffers' values.

    Each type crosses to or from the device in one copy, and as it is, for Apple's GPUs have no float64.
    """
    buffers = defaultdict(list)
    places = defaultdict(list)
    offset = 0
    for buffer in map(module.get_buffer, names):
        buffers[buffer.dtype].append(buffer)
        places[buffer.dtype].append(np.arange(offset, offset + buffer.numel()))
        offset += buffer.numel()
    return [(buffers[dtype], np.concatenate(places[dtype])) for dtype in buffers]
