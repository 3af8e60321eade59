"""The networks that a site helped to train, from which a later job may start. Each is a file of NumPy's."""

import logging
from io import BytesIO
from pathlib import Path
from zipfile import ZipFile

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.errors import InputError
from gradmesh_core.files import atomic, private_folder
from gradmesh_core.jobs.options import DIGEST

log = logging.getLogger("gradmesh.agent")
VERSION = 1
FIELDS = ("version", "numbers")
KEPT = 20


class StoredModels:
    def __init__(self, state: Path) -> None:
        self._folder = state / "models"

    def get(self, name: str, /) -> Array | None:
        """None if it is absent, or damaged."""
        path = self._path(name)
        try:
            with ZipFile(path) as archive:  # NumPy alone may stop short of a member's end, and so of its CRC
                version, numbers = (np.load(BytesIO(archive.read(f"{key}.npy"))) for key in FIELDS)
        except FileNotFoundError:
            return None
        except MemoryError:
            raise
        except Exception:  # a spoilt header can name any decompressor, and each has its own errors
            log.warning("%s is damaged, and will not be used", path)
            return None
        return numbers if version <= VERSION else None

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
