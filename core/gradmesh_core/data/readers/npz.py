"""NumPy `.npz` files that hold the arrays X and y."""

import zipfile
from pathlib import Path

import numpy as np

from gradmesh_core.data.readers import memory
from gradmesh_core.data.readers.lines import ZIP, starts_with
from gradmesh_core.data.readers.options import ReadOptions
from gradmesh_core.data.table import Table
from gradmesh_core.errors import InputError

_SINGLE_ARRAY = b"\x93NUMPY"


def recognise(path: Path) -> bool:
    if not starts_with(path, ZIP):
        return starts_with(path, _SINGLE_ARRAY)
    with zipfile.ZipFile(path) as archive:
        return any(name.endswith(".npy") for name in archive.namelist())


def read(path: Path, options: ReadOptions) -> Table:
    if starts_with(path, _SINGLE_ARRAY):
        raise InputError("this is a single NumPy array; save it with numpy.savez(path, X=X, y=y)")
    with np.load(path, allow_pickle=False) as arrays:
        X = [name for name in arrays.files if name.lower() == "x"]
        y = [name for name in arrays.files if name.lower() == "y"]
        if len(X) != 1 or len(y) > 1:
            raise InputError("it must hold arrays called X and y; save it with numpy.savez(path, X=X, y=y)")
        try:
            pair = (arrays[X[0]], arrays[y[0]] if y else None)
        except (ValueError, MemoryError) as error:
            raise InputError(
                "an array is damaged, too large or of dtype object; save numbers, or text as dtype str",
                str(error),
            ) from None
    return memory.read(pair, options)
