"""Missing cells that depend on the job or on the rest of the file: the job's codes, and `NA` among codes."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from gradmesh_core.arrays import Array, Matrix
from gradmesh_core.data.readers.cells import Cells, Style, labels
from gradmesh_core.data.readers.options import ReadOptions
from gradmesh_core.data.readers.spellings import MISSING, is_padded
from gradmesh_core.data.table import Flaw, Text, as_number
from gradmesh_core.errors import InputError
from gradmesh_core.wording import option

_CODE = re.compile(r"[A-Z]{2,5}")  # of a country or a region: ZA, EU, APAC


def labels_without(cells: Cells, codes: Collection[str], mark: str | None) -> Text:
    """Cells as labels, where the job's codes are missing too. The code "" turns the usual words off."""
    numbers = set(_numbers(codes))

    def is_code(cell: str) -> bool:
        return not is_padded(cell) and as_number(cell.replace(mark or ".", ".")) in numbers

    spellings = {cell.strip().lower() for cell in cells.values if is_code(cell)} if numbers else set()
    return labels(cells, {*codes, *spellings, *(() if "" in codes else MISSING)})


def numbers_without(values: Array, codes: Collection[str]) -> Array:
    """Numbers with NaN for each code, compared in their own precision. The caller's array is not changed."""
    if not (numbers := _numbers(codes)):
        return values
    with np.errstate(over="ignore"):
        is_code = np.isin(values, np.array(numbers, dtype=values.dtype if values.dtype.kind == "f" else None))
    return np.where(is_code, np.nan, values) if is_code.any() else values


def matrix_without(X: Matrix, options: ReadOptions) -> Matrix:
    """A matrix, dense or CSR, with NaN for each of the job's codes."""
    places = [int(name) - 1 for name in options.na if name and name.isdecimal()]
    codes = {place: options.missing_codes(str(place + 1)) for place in places if 0 <= place < X.shape[1]}
    if isinstance(X, np.ndarray):
        X = numbers_without(X, options.missing_codes(None))
        if codes:
            X = X.astype(X.dtype if X.dtype.kind == "f" else np.float64)
        for place in codes:
            X[:, place] = numbers_without(X[:, place], codes[place])
        return X
    for part, own in [(X, options.missing_codes(None)), *((X[:, [place]], codes[place]) for place in codes)]:
        if 0 in _numbers(own) or numbers_without(part.data, own) is not part.data:
            raise InputError(
                "sparse data has no missing values, but it holds a code given in "
                + option("na")
                + "; give the code for the target alone, or save the rows as CSV or .npz"
            )
    return X


def _numbers(codes: Collection[str]) -> list[float]:
    return [number for code in codes if (number := as_number(code)) is not None]


def codes_of_na(cells: Cells) -> list[int]:
    if "NA" not in "".join(cells.values):  # far quicker for a column of identifiers
        return []
    return [code for code, cell in enumerate(cells.values) if cell.strip() == "NA"]


def rows_of_na(cells: Cells) -> Array | None:
    """Which rows hold NA, if any does."""
    codes = codes_of_na(cells)
    return np.isin(cells.codes, codes) if codes else None


def may_hold_na_level(text: Text) -> bool:
    """Whether most labels are codes of the kind that NA is for Namibia or North America."""
    values = text.values[:1000]
    codes = [value for value in values if _CODE.fullmatch(value)]
    is_yes_no = "YES" in codes
    return 2 * len(codes) >= len(values) and any(len(code) == 2 for code in codes) and not is_yes_no


def settle_na(
    name: str,
    text: Text,
    *,
    is_na: Array,
    is_quoted: Array,
    quoted_in_others: Mapping[str, bool],
    others_have_gaps: bool,
    style: Style,
) -> Text:
    """A column of codes, with its cells of NA as missing, as a level, or as a flaw.

    `quoted_in_others` has the other columns that hold NA, which cannot be codes, and whether it is quoted.
    `others_have_gaps` says that other columns have missing cells written in another way.
    """
    has_gaps = bool(((text.codes < 0) & ~is_na).any())
    if is_quoted.any():
        if any(quoted_in_others.values()):
            is_doubtful = has_gaps
        elif has_gaps or others_have_gaps or quoted_in_others or (is_na & ~is_quoted).any():
            return Text(np.where(is_quoted, len(text.values), text.codes), [*text.values, "NA"])
        else:
            is_doubtful = True
    else:
        is_doubtful = has_gaps or (others_have_gaps and not quoted_in_others)
    if not is_doubtful:
        return replace(text, doubtful_na=not quoted_in_others)
    advice = "give " + option("na") + f" {name}=NA if it is missing, or " + option("na") + f" {name}= if not"
    where = style.where(int(is_na.argmax()))
    return replace(text, flaw=Flaw(where, "may be a code or the word for a missing cell", "NA", advice, True))
