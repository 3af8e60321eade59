"""The array type of the whole core. A first axis of length h has a row for each local node."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Any  # a dense 2-D array or a SciPy CSR array; SciPy is imported only for sparse data
