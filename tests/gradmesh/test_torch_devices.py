"""What Apple's GPUs need. None is at hand, so PyTorch's `meta` device and a spare generator stand in."""

import numpy as np
import pytest

from support import package

package("torch")

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from gradmesh import InputError
from gradmesh.torch import TorchObjective, modules
from gradmesh.torch.objective import _seeded


class NoFloat64OnTheDevice(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function is torch.Tensor.cpu:  # a meta tensor has no values to bring
            return torch.ones(args[0].shape, dtype=args[0].dtype)
        result = function(*args, **(kwargs or {}))
        assert not (isinstance(result, torch.Tensor) and result.is_meta and result.dtype == torch.float64)
        return result


def test_buffers_are_never_float64_on_the_device():
    module = nn.BatchNorm1d(2, device="meta")
    names = [name for name, _ in module.named_buffers()]
    with NoFloat64OnTheDevice():
        modules.write_buffers(module, names, np.arange(5.0))
        assert modules.read_buffers(module, names).tolist() == [1.0] * 5


def test_buffers_of_mixed_types_keep_their_order_and_large_counts():
    module = nn.Sequential(nn.BatchNorm1d(1), nn.BatchNorm1d(1))
    names = modules.averaged_buffers(module)
    modules.write_buffers(module, names, np.array([0.5, 1.5, 2**40 + 0.75, 2.5, 3.5, 7]))
    assert module[1].running_mean.item() == 2.5
    assert modules.read_buffers(module, names).tolist() == [0.5, 1.5, 2**40 + 1, 2.5, 3.5, 7]


def test_apples_generator_follows_the_seed_and_is_then_restored(monkeypatch):
    generator = torch.Generator().manual_seed(1)
    monkeypatch.setattr(torch.mps, "get_rng_state", generator.get_state)
    monkeypatch.setattr(torch.mps, "set_rng_state", generator.set_state)
    monkeypatch.setattr(torch.mps, "manual_seed", generator.manual_seed)
    with _seeded(7, torch.device("mps")):
        assert generator.initial_seed() == 7
    assert generator.initial_seed() == 1


def test_a_float64_module_is_refused_for_apples_gpu():
    data = np.zeros((4, 2)), np.zeros((4, 1))
    with pytest.raises(InputError, match="no float64"):
        TorchObjective(nn.Linear(2, 1).double(), nn.MSELoss(), data, device="mps")
