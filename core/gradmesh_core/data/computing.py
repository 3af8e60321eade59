"""An expression's value in each row of a table.

A missing cell makes a value missing (NaN), unless `and`, `or` or `if` settles it without that cell. A value
that the arithmetic does not define, such as log(0), is infinite, and spreads in the same way.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import reduce

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.data.answers import answer_key, are_answers
from gradmesh_core.data.columns import find, is_missing, labels_of, refuse_flaw, require
from gradmesh_core.data.labels import is_word, positions
from gradmesh_core.data.table import Table, Text, as_number, as_text, key, label_key, spell
from gradmesh_core.data.usual_codes import marks_missing
from gradmesh_core.errors import InputError
from gradmesh_core.expressions.tree import Call, Column, Definition, Expression, Label, Number, spelled
from gradmesh_core.wording import option

SITE = "site"
UNDEFINED = np.inf
OPERATIONS: dict[str, Callable[..., Array]] = {
    "+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "//": np.floor_divide, "%": np.mod,
    "**": np.power, "negative": np.negative,
    "<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal, "==": np.equal,
    "abs": np.abs, "ceil": np.ceil, "exp": np.exp, "floor": np.floor, "round": np.rint, "sqrt": np.sqrt,
    "log": np.log, "log10": np.log10, "log1p": np.log1p, "log2": np.log2,
    "max": lambda *values: reduce(np.maximum, values), "min": lambda *values: reduce(np.minimum, values),
}  # fmt: skip


def with_site(table: Table, name: str) -> Table:
    """With a column `site` that holds the site's name, unless the table has its own."""
    if find(table, SITE) is not None:
        return table
    return replace(table, columns={**table.columns, SITE: Text(np.zeros(table.rows, np.int32), [name])})


def with_definitions(table: Table, definitions: Iterable[Definition]) -> Table:
    """Each may use the earlier ones, and replaces any column of its name. Some cells may be UNDEFINED."""
    for definition in definitions:
        name = next((own for own in table.columns if key(own) == key(definition.name)), definition.name)
        if name in table.columns and definition.value == Column(definition.name):
            continue
        table = replace(
            table,
            columns={**table.columns, name: compute(definition.value, table)},
            spellings={own: text for own, text in table.spellings.items() if own != name},
            ambiguous_points=table.ambiguous_points - {name},
        )
    return table


def defined_or_missing(name: str, values: Array | Text, min_count: int = 1) -> Array | Text:
    """Refuse a column with UNDEFINED cells. Under a site's `min_count` of them count as missing instead, as
    an error would tell that one row has some chosen value.
    """
    if isinstance(values, Text) or not (undefined := np.isinf(values)).any():
        return values
    if np.count_nonzero(undefined) < min_count:
        return np.where(undefined, np.nan, values)
    raise InputError(
        f"{name} is not defined in some rows, as with the log of 0 or a division by 0; leave them out with "
        + option("where") + ", or if their cells stand for missing values, give " + option("na")
    )  # fmt: skip


def compute(tree: Expression, table: Table) -> Array | Text:
    """Numbers, with 1 and 0 for true and false; or labels."""
    match tree:
        case Column(name):
            return require(table, name)
        case Number(value):
            return np.full(table.rows, value)
        case Label(text):
            return Text(np.zeros(table.rows, np.int32), [text])
        case Call("missing", (argument,)):
            return is_missing(compute(argument, table)).astype(float)
        case Call("not", (argument,)):
            return _negated(truth(argument, table))
        case Call("and" | "or" as function, arguments):
            return _joined([truth(argument, table) for argument in arguments], float(function == "or"))
        case Call("if", (test, then, otherwise)):
            return _chosen(truth(test, table), compute(then, table), compute(otherwise, table))
        case Call("==" | "!=" as function, (left, right)):
            equal = _equal(left, right, table)
            return equal if function == "==" else _negated(equal)
        case Call("in", (value, *options)):
            return _among(value, options, table)
    return _applied(tree.function, *(numbers(argument, table) for argument in tree.arguments))


def numbers(tree: Expression, table: Table) -> Array:
    """Labels count as numbers only if their file gives them codes, or if they all say yes or no."""
    values = compute(tree, table)
    if not isinstance(values, Text):
        return values
    refuse_flaw(spelled(tree), values)
    if values.aliases:
        meanings = _codes(values)
    else:
        key_of = answer_key if _holds_answers(values) else label_key
        meanings = [as_number(key_of(label)) for label in values.values]
    if None in meanings:
        raise InputError(f"{spelled(tree)} holds text, not numbers; compare it with a label in quotes")
    return np.array([*meanings, np.nan], dtype=float)[values.codes]


def _codes(column: Text) -> list[float | None]:
    """The numbers behind a file's value labels. That of a label such as "unknown" is missing."""
    shows_codes = all(as_number(value) is not None for value in column.values)
    codes = []
    for value in column.values:
        other = column.aliases.get(value, value)
        code, label = (value, other) if shows_codes else (other, value)
        is_labelled = value in column.aliases
        codes.append(np.nan if is_labelled and marks_missing(code, label) else as_number(code))
    return codes


def truth(tree: Expression, table: Table) -> Array:
    values = numbers(tree, table)
    if not (isinstance(tree, Call) and tree.function in ("not", "and", "or")):
        known = values[np.isfinite(values)]
        if ((known != 0) & (known != 1)).any():
            raise InputError(f"{spelled(tree)} is no condition, as it is not just 0 and 1; compare it")
    return values


@np.errstate(all="ignore")
def _applied(function: str, *arguments: Array) -> Array:
    values = OPERATIONS[function](*arguments).astype(float, copy=False)
    values[~np.isfinite(values)] = UNDEFINED
    return _spread(values, arguments)


def _spread(values: Array, arguments: Iterable[Array]) -> Array:
    """Missing where any argument is, and otherwise undefined where any is."""
    gaps = [argument for argument in arguments if not np.isfinite(argument).all()]
    for argument in gaps:
        values[np.isinf(argument)] = UNDEFINED
    for argument in gaps:
        values[np.isnan(argument)] = np.nan
    return values


def _negated(values: Array) -> Array:
    return np.abs(1 - values)


def _joined(arguments: list[Array], decisive: float) -> Array:
    """One false settles `and`, and one true settles `or`."""
    values = _spread(np.full(len(arguments[0]), 1 - decisive), arguments)
    for argument in arguments:
        values[argument == decisive] = decisive
    return values


def _chosen(test: Array, then: Array | Text, otherwise: Array | Text) -> Array | Text:
    if not (isinstance(then, Text) or isinstance(otherwise, Text)):
        return _spread(np.where(test == 1, then, otherwise), [test])
    one = as_text(then)
    other = as_text(otherwise)
    labels = list(dict.fromkeys([*one.values, *other.values]))
    codes = [positions(text, labels, -1, -1, "spelled") for text in (one, other)]
    return Text(np.select([test == 1, test == 0], codes, -1), labels)


def _equal(left: Expression, right: Expression, table: Table) -> Array:
    if isinstance(left, Label | Number):
        return _among(right, [left], table)
    if isinstance(right, Label | Number):
        return _among(left, [right], table)
    sides = [compute(side, table) for side in (left, right)]
    if any(isinstance(side, Text) for side in sides):
        texts = list(map(as_text, sides))
        keys = {label_key(label): None for text in texts for label in text.values}
        codes = (positions(text, list(keys), -1, -1, "loose") for text in texts)
        sides = [np.where(found < 0, np.nan, found) for found in codes]
    return _applied("==", *sides)  # type: ignore[arg-type]


def _among(value: Expression, options: list[Expression], table: Table) -> Array:
    if not all(isinstance(each, Label | Number) for each in options):
        return _joined([_equal(value, each, table) for each in options], 1.0)
    labels = [each.text for each in options if isinstance(each, Label)]
    amounts = [each.value for each in options if isinstance(each, Number)]
    values = compute(value, table)
    if not labels:
        values = numbers(value, table)
        return _spread(np.isin(values, amounts).astype(float), [values])
    text = labels_of(table, value.name) if isinstance(value, Column) else as_text(values)
    has_labels = isinstance(values, Text) or text.aliases
    if not has_labels and any(as_number(_meaning(label)) is None for label in labels):
        raise InputError(f"{spelled(value)} holds numbers, but is compared with a label in quotes")
    sought = [*labels, *map(spell, amounts)]
    keys = set(map(label_key, sought))
    is_sought = [label_key(label) in keys and _is_spelled_as(label, sought, text) for label in text.values]
    if text.aliases:
        others = (label_key(text.aliases.get(label, label)) for label in text.values)
        is_sought = [own or other in keys for own, other in zip(is_sought, others, strict=True)]
    elif _holds_answers(text):
        meanings = set(map(_meaning, sought))
        is_sought = [
            own or answer_key(label) in meanings for own, label in zip(is_sought, text.values, strict=True)
        ]
    return np.array([*is_sought, np.nan], dtype=float)[text.codes]


def _is_spelled_as(label: str, sought: list[str], column: Text) -> bool:
    """Male is male and 1.0 is 1; but Aa is not aa, nor 117 the code 0117 where the file has that too."""
    if label in sought:
        return True
    alike = (other for other in sought if label_key(other) == label_key(label))
    if as_number(label) is None:
        return is_word(label) and any(map(is_word, alike))
    return any(other not in column.values for other in alike)


def _meaning(label: str) -> str:
    """1 for yes and 0 for no. A single letter may be anything, as F is."""
    return answer_key(label) if len(label) > 1 else label


def _holds_answers(column: Text) -> bool:
    return are_answers([column.values]) or {*map(_meaning, column.values)} <= {"0", "1"}
