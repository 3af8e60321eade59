"""The numbers and value labels that people usually write for a missing cell."""

import re

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.data.table import as_number

_LONG = [int(digit * length) for digit in "789" for length in range(2, 10)]  # 77, 88, 99, 777 and so on
CODES = -np.array([1, 7, 8, 9, 97, 98, 997, 998, 9997, 9998, 99.9, 99.99, 999.9, 999.99, 9999.9, *_LONG])
AS_FLOAT32 = frozenset(CODES.astype(np.float32))  # a file may hold −99.9 as one
HIGH_CODES = frozenset(-code for code in AS_FLOAT32 if code <= -9)
_NO_VALUE = re.compile(
    r"missing( .*)?|unknown|refus(ed|al)|declined|(don.?t|do not) know|dk|n/?a|no (answer|data|response)"
    r"|not (known|applicable|available|asked|answered|assessed|done|measured|recorded|reported|stated)"
    r"|inap(plicable)?",
    re.IGNORECASE,
)


def is_code(values: Array) -> Array:
    return np.isin(values.astype(np.float32), list(AS_FLOAT32))


def marks_missing(code: str, label: str) -> bool:
    """Whether a value label stands for no value: by its words or, in any language, by a code such as 99 or
    −999 whose label is not "99 or more".
    """
    size = abs(as_number(code) or 0)
    is_usual_code = size >= 97 and bool(is_code(np.array(-size))) and not re.search(r"\d", label)
    return is_usual_code or bool(_NO_VALUE.fullmatch(label))
