"""The networks that a site helped to train, from which a later job may start. Each is a file of NumPy's."""

from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.errors import InputError
from gradmesh_core.files import atomic, private_folder
from gradmesh_core.jobs.options import DIGEST

VERSION = 1
KEPT = 20


class StoredModels:
    def __init__(self, state: Path) -> None:
        self._folder = state / "models"

    def get(self, name: str, /) -> Array | None:
        """None if it is absent, or damaged."""
        try:
            with np.load(self._path(name)) as file:
                numbers: Array = file["numbers"]
                return numbers if file["version"] <= VERSION else None
        except (OSError, ValueError, KeyError, EOFError, BadZipFile):
            return None

    def __setitem__(self, name: str, numbers: Array, /) -> None:
        private_folder(self._folder)
        with atomic(self._path(name)) as file:
            np.savez(file, version=VERSION, numbers=numbers)
        for old in sorted(self._folder.glob("*.npz"), key=lambda path: path.stat().st_mtime_ns)[:-KEPT]:
            old.unlink()

    def _path(self, name: str) -> Path:
        if not DIGEST.fullmatch(name):
            raise InputError("a model's name must be a digest")
        return self._folder / f"{name}.npz"
