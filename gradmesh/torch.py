"""Any PyTorch module, loss and dataset as one site's objective."""

import copy
import hashlib
import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.errors import InputError
from gradmesh_core.jobs.result import Result
from gradmesh_core.objectives.user_code import OnePass

try:
    import torch
    from torch import Tensor, nn
    from torch.utils.data import IterableDataset, Subset, TensorDataset, default_collate
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("gradmesh.torch needs PyTorch: pip install 'gradmesh[torch]'") from error

__all__ = ["TorchObjective", "trained"]
M = TypeVar("M", bound=nn.Module)
_RANDOM_STATE_LOCK = threading.Lock()  # agents may share a process, and so PyTorch's generators


class TorchObjective(OnePass):
    """The mean of `loss(module(*inputs), target)` over a dataset whose items are `(*inputs, target)`.

    `data` is a map-style Dataset, or a tuple of tensors or arrays. `loss` must give the mean over a batch.
    The module is copied, so one serves every site and is left as it was. It trains on `device`, by default
    its own. No forward pass takes more than `chunk` rows, unless a minibatch does.
    """

    def __init__(
        self,
        module: nn.Module,
        loss: Callable[..., Tensor],
        data: Any,
        *,
        device: str | torch.device | None = None,
        chunk: int = 256,
        collate: Callable[[list[Any]], Any] = default_collate,
    ) -> None:
        trainable = _trainable(module)
        if {p.dtype for p in trainable} not in ({torch.float32}, {torch.float64}):
            raise InputError("the module needs parameters to train, all float32 or all float64")
        if any(map(nn.parameter.is_lazy, trainable)):
            raise InputError("the module has lazy layers; pass a batch through it first")
        if len({p.device for p in trainable}) > 1:
            raise InputError("the module lies on several devices; move it to one")
        if getattr(loss, "reduction", "mean") not in ("mean", "batchmean"):
            raise InputError("the loss must give the mean over a batch; use reduction='mean'")
        if chunk < 1:
            raise InputError("`chunk` takes a whole number from 1")
        self.original_device = trainable[0].device
        self.device = torch.device(device or trainable[0].device)
        self.module = copy.deepcopy(module).cpu()
        self.loss = copy.deepcopy(loss)
        if isinstance(self.loss, nn.CrossEntropyLoss | nn.NLLLoss) and self.loss.weight is not None:
            self.loss = _PerRow(self.loss)
        self.shapes = [tuple(p.shape) for p in trainable]
        self.chunk = chunk
        self.collate = collate
        self.data = _as_dataset(data, trainable[0].dtype)
        self.rows = len(self.data)
        self._averaged_buffers = _averaged_buffers(self.module)
        self.buffers = _read_buffers(self.module, self._averaged_buffers) if self._averaged_buffers else None

    def __getstate__(self) -> dict[str, Any]:
        """An agent makes its own working copy, so CUDA starts in the process that uses it."""
        return {name: value for name, value in vars(self).items() if name != "_working"}

    @property
    def start(self) -> Array:
        return torch.cat([p.detach().reshape(-1) for p in _trainable(self.module)]).numpy()

    def layout(self) -> str:
        digest = hashlib.sha256()
        for p in self.module.parameters():
            digest.update(repr((p.shape, p.requires_grad)).encode())
            if not p.requires_grad:
                digest.update(p.detach().double().numpy().tobytes())
        return digest.hexdigest()

    def trained(self, result: Result) -> nn.Module:
        return trained(self.module, result).to(self.original_device)

    def evaluate(self, x: Array, rows: Array | None, seed: int, share: float) -> tuple[float, Array]:
        module, trainable, flat, loss = self._working
        flat.copy_(torch.from_numpy(np.require(x, requirements=["C", "W"])))
        if self.buffers is not None:
            _write_buffers(module, self._averaged_buffers, self.buffers)
        # Chunks take every n-th row, so that batch norm sees a fair mix of sorted data.
        chunks = math.ceil(self.rows / self.chunk)
        batches = [np.arange(first, self.rows, chunks) for first in range(chunks)] if rows is None else [rows]
        values = []
        for p in trainable:
            p.grad = None
        with _seeded(seed, flat.device), torch.enable_grad():
            for batch in batches:
                *inputs, target = self._fetch(batch)
                mean = loss(module(*inputs), target)
                if mean.numel() != 1:
                    raise ValueError(f"the loss has shape {tuple(mean.shape)}; give the mean over the batch")
                part = mean.reshape(()) * (share * len(batch) / self.rows if rows is None else share)
                part.backward()  # type: ignore[no-untyped-call]
                values.append(part.detach())
        if self.buffers is not None:
            self.buffers[:] = _read_buffers(module, self._averaged_buffers)
        parts = [torch.zeros_like(p) if p.grad is None else p.grad.to_dense() for p in trainable]
        return sum(map(float, values)), torch.cat([g.reshape(-1) for g in parts]).cpu().numpy()

    @cached_property
    def _working(self) -> tuple[nn.Module, list[nn.Parameter], Tensor, Callable[..., Tensor]]:
        """A copy on the device, whose trainable parameters are views of one flat buffer; and the loss."""
        module = copy.deepcopy(self.module).to(self.device)
        if not module.training:  # otherwise, layers that the user set to eval() stay so
            module.train()
        trainable = _trainable(module)
        flat = torch.from_numpy(self.start).to(self.device, copy=True)
        for p, view in zip(trainable, flat.split([p.numel() for p in trainable]), strict=True):  # type: ignore[no-untyped-call]
            p.data = view.view(p.shape)
        return (
            module,
            trainable,
            flat,
            self.loss.to(self.device) if isinstance(self.loss, nn.Module) else self.loss,
        )

    def _fetch(self, rows: Array) -> list[Any]:
        if type(self.data) is TensorDataset:
            index = torch.tensor(rows)
            batch = [tensor.index_select(0, index.to(tensor.device)) for tensor in self.data.tensors]
        else:
            batch = self.collate([self.data[row] for row in rows.tolist()])
        if not isinstance(batch, tuple | list) or len(batch) < 2:
            raise ValueError("the dataset's items must be (input, target), or (*inputs, target)")
        return [_moved(item, self.device) for item in batch]


class _PerRow(nn.Module):
    """PyTorch divides by each batch's total class weight, which a site with one class would cancel."""

    def __init__(self, loss: nn.CrossEntropyLoss | nn.NLLLoss) -> None:
        super().__init__()
        self.terms = loss
        loss.reduction = "none"

    def forward(self, output: Tensor, target: Tensor) -> Tensor:
        return self.terms(output, target).mean()


def trained(module: M, result: Result) -> M:
    """A copy of `module`, in eval mode, with the parameters and buffers of a result that trained its like."""
    module = copy.deepcopy(module)
    trainable = _trainable(module)
    names = _averaged_buffers(module)
    sizes = [p.numel() for p in trainable]
    buffers = np.zeros(0) if result.buffers is None else result.buffers
    if sum(sizes) != len(result.parameters) or len(_read_buffers(module, names)) != len(buffers):
        raise InputError(
            f"the result's {len(result.parameters):,} parameters and {len(buffers):,} buffers "
            "do not fit this module"
        )
    for p, values in zip(trainable, np.split(result.parameters, np.cumsum(sizes)[:-1]), strict=True):
        p.data.copy_(torch.tensor(values).view(p.shape))
    _write_buffers(module, names, buffers)
    return module.eval()


def _trainable(module: nn.Module) -> list[nn.Parameter]:
    return [p for p in module.parameters() if p.requires_grad]


def _averaged_buffers(module: nn.Module) -> list[str]:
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


def _read_buffers(module: nn.Module, names: list[str]) -> Array:
    parts = [module.get_buffer(name).detach().reshape(-1).double() for name in names]
    return torch.cat(parts).cpu().numpy() if parts else np.zeros(0)


def _write_buffers(module: nn.Module, names: list[str], values: Array) -> None:
    offset = 0
    flat = torch.tensor(values, device=next(module.parameters()).device)
    for buffer in map(module.get_buffer, names):
        own = flat[offset : offset + buffer.numel()].view(buffer.shape)
        offset += buffer.numel()
        buffer.data.copy_(own if buffer.is_floating_point() else own.round())


def _as_dataset(data: Any, dtype: torch.dtype) -> Any:
    """Tensors become a TensorDataset, which gives a whole batch at once."""
    if isinstance(data, IterableDataset) or not (hasattr(data, "__len__") and hasattr(data, "__getitem__")):
        raise InputError(f"a {type(data).__name__} cannot be sampled by row; give a map-style Dataset")
    if type(data) is Subset and type(data.dataset) is TensorDataset:
        data = data.dataset[torch.as_tensor(data.indices, dtype=torch.long)]
    elif type(data) is TensorDataset:
        data = data.tensors
    if not (isinstance(data, tuple) and all(isinstance(item, Tensor | np.ndarray) for item in data)):
        return data
    if len({len(item) for item in data}) != 1:
        raise InputError(f"the tensors have {[len(item) for item in data]} rows; give each the same")
    return TensorDataset(*(_own_tensor(item, dtype) for item in data))


def _own_tensor(values: Tensor | Array, dtype: torch.dtype) -> Tensor:
    """NumPy's floats take the module's type. A slice is copied, or it would carry other sites' rows along."""
    if isinstance(values, np.ndarray):
        return torch.tensor(np.ascontiguousarray(values), dtype=dtype if values.dtype.kind == "f" else None)
    values = values.detach()
    return values.clone() if values.untyped_storage().nbytes() > values.nbytes else values


def _moved(item: Any, device: torch.device) -> Any:
    if type(item) is dict:
        return {name: _moved(value, device) for name, value in item.items()}
    if type(item) in (list, tuple):
        return type(item)(_moved(value, device) for value in item)
    return item.to(device) if hasattr(item, "to") else item


@contextmanager
def _seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Dropout and random transforms follow the seed, and the caller's own random numbers go on as before."""
    generators = [torch.default_generator]
    if device.type == "cuda":
        generators.append(torch.cuda.default_generators[device.index])
    with _RANDOM_STATE_LOCK:
        states = [generator.get_state() for generator in generators]
        try:
            for generator in generators:
                generator.manual_seed(seed)
            yield
        finally:
            for generator, state in zip(generators, states, strict=True):
                generator.set_state(state)
