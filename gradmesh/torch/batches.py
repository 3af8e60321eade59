"""A site's rows, and batches of them."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import IterableDataset, Subset, TensorDataset

from gradmesh_core.arrays import Array
from gradmesh_core.errors import InputError

Batch = list[Any] | dict[str, Any]  # (*inputs, target), or a module's keywords


class Batches:
    """Tensors give a whole batch at once; other datasets give it item by item, through `collate`."""

    def __init__(self, data: Any, dtype: torch.dtype, collate: Callable[[list[Any]], Any]) -> None:
        self.names: list[str] | None = None  # of the tensors, if they came in a dict
        if isinstance(data, Mapping) and data and all(isinstance(name, str) for name in data):
            self.names = list(data)
            data = tuple(data.values())
            if not _all_tensors(data):
                raise InputError("a dict of data must hold only tensors or arrays; convert or drop the rest")
        self.dataset = _as_dataset(data, dtype)
        self.collate = collate

    def __len__(self) -> int:
        return len(self.dataset)

    def fetch(self, rows: Array, device: torch.device) -> Batch:
        batch: Any
        if type(self.dataset) is TensorDataset:
            index = torch.tensor(rows)
            batch = [tensor.index_select(0, index.to(tensor.device)) for tensor in self.dataset.tensors]
            if self.names:
                batch = dict(zip(self.names, batch, strict=True))
        else:
            batch = self.collate([self.dataset[row] for row in rows.tolist()])
        if isinstance(batch, Mapping):
            return _moved(dict(batch), device)
        if not isinstance(batch, tuple | list) or len(batch) < 2:
            raise ValueError("the dataset's items must be (input, target), (*inputs, target) or dicts")
        return _moved(list(batch), device)


def chunks(rows: Array, size: int) -> list[Array]:
    """Each takes every n-th row, so that batch norm sees a fair mix of sorted data."""
    count = math.ceil(len(rows) / size)
    return [rows[first::count] for first in range(count)]


def _all_tensors(data: Any) -> bool:
    return isinstance(data, tuple) and all(isinstance(item, Tensor | np.ndarray) for item in data)


def _as_dataset(data: Any, dtype: torch.dtype) -> Any:
    if isinstance(data, IterableDataset) or not (hasattr(data, "__len__") and hasattr(data, "__getitem__")):
        raise InputError(f"a {type(data).__name__} cannot be sampled by row; give a map-style Dataset")
    if type(data) is Subset and type(data.dataset) is TensorDataset:
        data = data.dataset[torch.as_tensor(data.indices, dtype=torch.long)]
    elif type(data) is TensorDataset:
        data = data.tensors
    if not _all_tensors(data):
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
