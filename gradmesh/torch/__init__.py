"""Any PyTorch module, loss and dataset as one site's objective."""

try:
    import torch  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("gradmesh.torch needs PyTorch: pip install torch") from error

from gradmesh.torch.modules import trained
from gradmesh.torch.objective import TorchObjective

__all__ = ["TorchObjective", "trained"]
