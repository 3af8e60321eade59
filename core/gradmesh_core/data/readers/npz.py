"""NumPy `.npz` files that hold the arrays X and y."""

import math
import zipfile
from pathlib import Path
from tokenize import TokenError

from numpy.lib import format as npy

from gradmesh_core import limits
from gradmesh_core.arrays import Array
from gradmesh_core.data.readers import memory
from gradmesh_core.data.readers.lines import ZIP, starts_with
from gradmesh_core.data.readers.options import ReadOptions
from gradmesh_core.data.readers.sizes import check_unpacked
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
    with zipfile.ZipFile(path) as archive:
        X = [part for part in archive.infolist() if part.filename.lower() == "x.npy"]
        y = [part for part in archive.infolist() if part.filename.lower() == "y.npy"]
        if len(X) != 1 or len(y) > 1:
            raise InputError("it must hold arrays called X and y; save it with numpy.savez(path, X=X, y=y)")
        pair = (_array(path, archive, X[0]), _array(path, archive, y[0]) if y else None)
    return memory.read(pair, options)


def _array(path: Path, archive: zipfile.ZipFile, part: zipfile.ZipInfo) -> Array:
    """NumPy takes as much memory as an array's header claims, so the claim is checked first."""
    check_unpacked(path, part.file_size, limits.UNPACKED_ARRAY_BYTES)
    try:
        with archive.open(part) as file:
            is_short = npy.read_magic(file) == (1, 0)
            shape, _, dtype = (npy.read_array_header_1_0 if is_short else npy.read_array_header_2_0)(file)
            if math.prod(shape) * max(1, dtype.itemsize) > part.file_size:
                raise ValueError("it is shorter than its header says")
            file.seek(0)
            array = npy.read_array(file, allow_pickle=False)
    except (ValueError, TypeError, OverflowError, SyntaxError, TokenError) as error:
        raise InputError(
            "an array is damaged or of dtype object; save numbers, or text as dtype str", str(error)[:200]
        ) from None
    check_unpacked(path, array.size, limits.UNPACKED_CELLS, "cells")
    return array
