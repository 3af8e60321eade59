"""A module's loss on a site's rows, as a function of one flat vector."""

import copy
import hashlib
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import default_collate

from gradmesh.torch import modules
from gradmesh.torch.batches import Batch, Batches, chunks
from gradmesh_core.arrays import Array
from gradmesh_core.errors import InputError
from gradmesh_core.jobs.result import Result
from gradmesh_core.objectives.user_code import OnePass
from gradmesh_core.objectives.validation import metric_names

_RANDOM_STATE_LOCK = threading.Lock()  # agents may share a process, and so PyTorch's generators


class _Working(NamedTuple):
    """A copy of the module on the device, whose trainable parameters are views of one flat buffer."""

    module: nn.Module
    trainable: list[nn.Parameter]
    flat: Tensor
    loss: Callable[..., Tensor] | None


class TorchObjective(OnePass):
    """The mean of `loss(module(*inputs), target)` over a dataset whose items are `(*inputs, target)`.

    Items may also be dicts, which are the module's keywords. `loss` then gets the output, or its `.logits`,
    and the item "labels". With `loss=None` the module gets the labels too, and its output has the `.loss`.

    `data` and `validation` are map-style Datasets, or tuples or dicts of tensors or arrays. `loss` and each
    of `metrics` must give the mean over a batch. The module is copied, so one serves every site and is left
    as it was. It trains on `device`, by default its own. No forward pass takes more than `chunk` rows,
    unless a minibatch does.
    """

    def __init__(
        self,
        module: nn.Module,
        loss: Callable[..., Tensor] | None,
        data: Any,
        *,
        validation: Any = None,
        metrics: Mapping[str, Callable[[Any, Any], Any]] | None = None,
        device: str | torch.device | None = None,
        chunk: int = 256,
        collate: Callable[[list[Any]], Any] = default_collate,
    ) -> None:
        trainable = modules.trainable(module)
        if {p.dtype for p in trainable} not in ({torch.float32}, {torch.float64}):
            raise InputError("the module needs parameters to train, all float32 or all float64")
        if any(map(nn.parameter.is_lazy, trainable)):
            raise InputError("the module has lazy layers; pass a batch through it first")
        if len({p.device for p in trainable}) > 1:
            raise InputError("the module lies on several devices; move it to one")
        if not _gives_mean(loss):
            raise InputError("the loss must give the mean over a batch; use reduction='mean'")
        if chunk < 1:
            raise InputError("`chunk` takes a whole number from 1")
        metrics = metrics or {}
        if not (
            isinstance(metrics, Mapping) and all(callable(f) and _gives_mean(f) for f in metrics.values())
        ):
            raise InputError("`metrics` maps each name to f(output, target), which gives a batch's mean")
        self.metrics = {name: metrics[name] for name in metric_names(metrics)}
        self.original_device = trainable[0].device
        self.device = torch.device(device or trainable[0].device)
        if self.device.type == "mps" and trainable[0].dtype == torch.float64:
            raise InputError("Apple's GPUs have no float64; pass module.float(), or train on the CPU")
        self.module = modules.light_copy(module).cpu()
        if not module.training:  # otherwise, layers that the user set to eval() stay so
            self.module.train()
        self.loss = copy.deepcopy(loss)
        if isinstance(self.loss, nn.CrossEntropyLoss | nn.NLLLoss) and self.loss.weight is not None:
            self.loss = _PerRow(self.loss)
        self.shapes = [tuple(p.shape) for p in trainable]
        self.chunk = chunk
        self.data = Batches(data, trainable[0].dtype, collate)
        self.rows = len(self.data)
        self.validation = Batches([] if validation is None else validation, trainable[0].dtype, collate)
        self.validation_rows = len(self.validation)
        self._averaged = modules.averaged_buffers(self.module)
        self.buffers = modules.read_buffers(self.module, self._averaged) if self._averaged else None

    def __getstate__(self) -> dict[str, Any]:
        """An agent makes its own working copy, so CUDA starts in the process that uses it."""
        return {name: value for name, value in vars(self).items() if name != "_working"}

    @property
    def start(self) -> Array:
        return torch.cat([p.detach().reshape(-1) for p in modules.trainable(self.module)]).numpy()

    def layout(self) -> str:
        digest = hashlib.sha256()
        digest.update(repr([layer.num_features for layer in modules.batch_norms(self.module)]).encode())
        for p in self.module.parameters():
            digest.update(repr((p.shape, p.dtype, p.requires_grad)).encode())
            if not p.requires_grad:
                digest.update(p.detach().contiguous().view(-1).view(torch.uint8).numpy().data)
        return digest.hexdigest()

    def trained(self, result: Result) -> nn.Module:
        return modules.trained(self.module, result).to(self.original_device)

    def evaluate(self, x: Array, rows: Array | None, seed: int, share: float) -> tuple[float, Array]:
        module, trainable, flat, _ = self._at(x)
        values = []
        for p in trainable:
            p.grad = None
        with _seeded(seed, flat.device), torch.enable_grad():
            for batch in chunks(np.arange(self.rows), self.chunk) if rows is None else [rows]:
                mean = self._forward(self.data.fetch(batch, self.device))[0]
                part = mean * (share * len(batch) / self.rows if rows is None else share)
                part.backward()  # type: ignore[no-untyped-call]
                values.append(part.detach())
        if self.buffers is not None:
            self.buffers[:] = modules.read_buffers(module, self._averaged)
        parts = [torch.zeros_like(p) if p.grad is None else p.grad.to_dense() for p in trainable]
        return sum(map(float, values)), torch.cat([g.reshape(-1) for g in parts]).cpu().numpy()

    def validate(self, x: Array) -> dict[str, float]:
        means = dict.fromkeys(["loss", *self.metrics], 0.0)
        with self._evaluating(x):
            for rows in chunks(np.arange(self.validation_rows), self.chunk):
                loss, output, target = self._forward(self.validation.fetch(rows, self.device))
                scores = {name: metric(output, target) for name, metric in self.metrics.items()}
                for name, score in (scores | {"loss": loss}).items():
                    means[name] += float(_one_number(name, score)) * len(rows) / self.validation_rows
        return means

    def batch_norm_inputs(self, x: Array, rows: Array) -> list[Array]:
        layers = modules.batch_norms(self._working.module)
        if not layers:
            return []
        seen: dict[nn.Module, list[Array]] = {
            layer: [np.zeros((0, 2, layer.num_features))] for layer in layers
        }

        def note(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
            values = inputs[0].reshape(*inputs[0].shape[:2], -1)  # rows, channels, positions
            seen[layer].append(
                torch.stack([values.mean(2), values.square().mean(2)], 1).cpu().double().numpy()
            )

        with self._evaluating(x), ExitStack() as hooks:
            for layer in layers:
                hooks.enter_context(layer.register_forward_pre_hook(note))
            for chunk in chunks(rows, self.chunk):
                self._forward(self.data.fetch(chunk, self.device))
        return [np.concatenate(parts) for parts in seen.values()]

    def _forward(self, batch: Batch) -> tuple[Tensor, Any, Any]:
        """The batch's mean loss; and the output and the target, as a metric takes them."""
        module, _, _, loss = self._working
        mean: Any
        if isinstance(batch, list):
            if loss is None:
                raise ValueError("with loss=None the dataset's items must be dicts; or give a loss")
            *inputs, target = batch
            output = module(*inputs)
            mean = loss(output, target)
        elif loss is None:
            target = batch.get("labels")
            whole = module(**batch)
            output = getattr(whole, "logits", whole)
            mean = getattr(whole, "loss", None)
            if mean is None:
                raise ValueError('the output has no .loss; put "labels" in the data, or give a loss')
        else:
            if "labels" not in batch:
                raise ValueError('a dict of data needs the item "labels", which is the target of the loss')
            target = batch.pop("labels")
            whole = module(**batch)
            output = getattr(whole, "logits", whole)
            mean = loss(output, target)
        return _one_number("the loss", mean), output, target

    def _at(self, x: Array) -> _Working:
        working = self._working
        working.flat.copy_(torch.from_numpy(np.require(x, requirements=["C", "W"])))
        if self.buffers is not None:
            modules.write_buffers(working.module, self._averaged, self.buffers)
        return working

    @contextmanager
    def _evaluating(self, x: Array) -> Iterator[None]:
        working = self._at(x)
        with _seeded(0, working.flat.device), modules.evaluating(working.module):
            yield

    @cached_property
    def _working(self) -> _Working:
        module = modules.light_copy(self.module).to(self.device)
        trainable = modules.trainable(module)
        flat = torch.from_numpy(self.start).to(self.device, copy=True)
        for p, view in zip(trainable, flat.split([p.numel() for p in trainable]), strict=True):  # type: ignore[no-untyped-call]
            p.data = view.view(p.shape)
        loss = self.loss.to(self.device) if isinstance(self.loss, nn.Module) else self.loss
        return _Working(module, trainable, flat, loss)


class _PerRow(nn.Module):
    """PyTorch divides by each batch's total class weight, which a site with one class would cancel."""

    def __init__(self, loss: nn.CrossEntropyLoss | nn.NLLLoss) -> None:
        super().__init__()
        self.terms = loss
        loss.reduction = "none"

    def forward(self, output: Tensor, target: Tensor) -> Tensor:
        return self.terms(output, target).mean()


def _gives_mean(function: object) -> bool:
    return getattr(function, "reduction", "mean") in ("mean", "batchmean")


def _one_number(name: str, value: Any) -> Tensor:
    mean = value if isinstance(value, Tensor) else torch.tensor(value, dtype=torch.float64)
    if mean.numel() != 1:
        raise ValueError(f"{name} has shape {tuple(mean.shape)}; give the mean over the batch")
    return mean.reshape(())


@contextmanager
def _seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Dropout and random transforms follow the seed, and the caller's own random numbers go on as before."""
    with _RANDOM_STATE_LOCK, ExitStack() as restore:
        restore.callback(torch.set_rng_state, torch.get_rng_state())
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            generator = torch.cuda.default_generators[device.index]
            restore.callback(generator.set_state, generator.get_state())
            generator.manual_seed(seed)
        elif device.type == "mps":
            restore.callback(torch.mps.set_rng_state, torch.mps.get_rng_state())
            torch.mps.manual_seed(seed)
        yield
