"""From the text of `--where` and `--define` to trees. Python's own parser reads it, and nothing runs it."""

import ast
import difflib
import re
import warnings
from itertools import pairwise
from typing import NoReturn

from gradmesh_core import limits
from gradmesh_core.errors import InputError
from gradmesh_core.expressions.tree import (
    COMPARISONS,
    FUNCTIONS,
    Call,
    Column,
    Definition,
    Expression,
    Label,
    Number,
    from_plain,
    to_plain,
)
from gradmesh_core.wording import option, printable

SYMBOLS: dict[type, str] = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%", ast.Pow: "**",
    ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=",
    ast.And: "and", ast.Or: "or",
}  # fmt: skip
# What R, SQL, Stata and pandas have taught people to type, and what to write here.
HABITS = {
    r"&&?|\bAND\b": "write `and`",
    r"\|\|?|\bOR\b": "write `or`",
    r"!(?!=)|~(?!=)|\bNOT\b": "write `not`",
    r"<>|~=": "write !=",
    r"\^": "write ** for a power",
    r"%in%|\bIN\b": "write `in`, as in cp in [1, 2]",
    r"\bis\.na\b|\.(?:is|not)n(?:a|ull)\b|\b(?:is|IS)\b(?![.(])": "write missing(COLUMN)",
    r"[“”‘’]": "use straight quotes",
}
QUOTED = re.compile(r"""`[^`]*`|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'""")
SAME_SIGNS = str.maketrans("−×÷\n\r\t\u00a0", "-*/    ")
SHOWN = 40  # characters on either side of a fault
EQUALS = re.compile(r"(?<![=!<>])=(?!=)")


class Source:
    """One option's text. Each part keeps its place, so that an error can point at it."""

    def __init__(self, name: str, text: str) -> None:
        self.name = name
        self.text = text
        self.parts = 0  # of its trees, so far
        if len(text) > limits.EXPRESSION_CHARACTERS:
            raise InputError(option(name) + f" takes {limits.EXPRESSION_CHARACTERS:,} characters at most")
        if stray := re.search("[\ud800-\udfff]", text):  # how Python keeps an argument's undecodable bytes
            self.fail(stray.start(), "this is not text in the terminal's encoding")
        # The same length, with nothing quoted: a `quoted name` is a plain one, and a label is blank.
        self.outline = QUOTED.sub(_blank, text).translate(SAME_SIGNS)

    def fail(self, place: int, fault: str) -> NoReturn:
        before = printable(self.text[max(place - SHOWN, 0) : place])
        after = printable(self.text[place : place + SHOWN])
        raise InputError(option(self.name) + f", at character {place + 1}: {fault}: {before}▶{after}")

    def expression(self, start: int = 0, end: int | None = None) -> Expression:
        """The tree of this part of the text."""
        reader = Reader(self, start, end)
        return reader.checked(reader.syntax())

    def column(self, start: int, end: int) -> str:
        """The name that this part of the text is."""
        tree = self.expression(start, end)
        if not isinstance(tree, Column):
            self.fail(start, "this must be a column's name; put backticks around one with spaces or signs")
        return tree.name


class Reader:
    """One part of a Source, as Python's syntax."""

    def __init__(self, source: Source, start: int, end: int | None) -> None:
        self.source = source
        part = source.outline[start:end]
        self.start = start + len(part) - len(part.lstrip())
        self.code = part.strip()

    def checked(self, node: ast.expr) -> Expression:
        """The tree of some of its syntax."""
        try:
            tree = self.converted(node)
            return from_plain(to_plain(tree))
        except InputError:
            raise
        except (RecursionError, ValueError):
            self.fail(node, f"an expression is {limits.EXPRESSION_DEPTH} deep at most")

    def syntax(self) -> ast.expr:
        for habit, remedy in HABITS.items():
            if found := re.search(habit, self.code):
                self.source.fail(self.start + found.start(), remedy)
        if not self.code:
            self.source.fail(self.start, "something is missing")
        if "#" in self.code:
            self.source.fail(self.start + self.code.index("#"), "put backticks around a name that holds #")
        try:
            with warnings.catch_warnings(action="ignore"):
                return ast.parse(self.code, mode="eval").body
        except SyntaxError as error:
            place = error.offset - 1 if error.offset else len(self.code)
            self.source.fail(self.start + min(place, len(self.code)), self._syntax_fault(error, place))
        except (ValueError, MemoryError, RecursionError):
            self.source.fail(self.start, "this cannot be read as an expression")

    def _syntax_fault(self, error: SyntaxError, place: int) -> str:
        if EQUALS.search(self.code[max(place - 1, 0) :][:3]) or "==" in error.msg:
            return "write == to compare"
        if place >= len(self.code):
            return "something is missing"
        if re.search(r"[\w.] +$", self.code[:place]) and self.code[place].isalnum():
            return (
                "an operator is missing; put backticks around a name with spaces, and quotes around a label"
            )
        return re.sub(r"\. Perhaps.*| \(detected at.*|;.*", "", error.msg)

    def converted(self, node: ast.expr) -> Expression:
        self.source.parts += 1
        if self.source.parts > limits.EXPRESSION_PARTS:
            self.fail(node, f"an expression has {limits.EXPRESSION_PARTS:,} parts at most")
        match node:
            case ast.Name() | ast.Attribute():
                return Column(self.name(node))
            case ast.Constant(str()):
                return Label(self._label(node))
            case ast.Constant(int() | float() as value) if abs(value) < 1e308:
                return Number(float(value))
            case ast.UnaryOp(ast.Not(), operand):
                return Call("not", (self.number(operand),))
            case ast.UnaryOp(ast.UAdd(), operand):
                return self.number(operand)
            case ast.UnaryOp(ast.USub(), operand):
                inner = self.number(operand)
                return Number(-inner.value) if isinstance(inner, Number) else Call("negative", (inner,))
            case ast.BinOp(left, operator, right) if type(operator) in SYMBOLS:
                return Call(SYMBOLS[type(operator)], (self.number(left), self.number(right)))
            case ast.BoolOp(operator, values):
                return Call(SYMBOLS[type(operator)], tuple(map(self._condition, values)))
            case ast.IfExp(test, body, otherwise):
                return Call("if", (self._condition(test), self.converted(body), self.converted(otherwise)))
            case ast.Compare(left, operators, others):
                pairs = zip(operators, pairwise([left, *others]), strict=True)
                found = tuple(self._comparison(operator, *pair) for operator, pair in pairs)
                return found[0] if len(found) == 1 else Call("and", found)
            case ast.Call():
                return self._call(node)
            case ast.Tuple():
                self.fail(node, "a comma has no place here; a decimal number takes a point")
        return self.fail(node, "this has no place in an expression")

    def number(self, node: ast.expr) -> Expression:
        tree = self.converted(node)
        if isinstance(tree, Label):
            self.fail(
                node, "a label can only be compared, with ==, != or in; a column's name takes backticks"
            )
        return tree

    def name(self, node: ast.expr) -> str:
        """A column's name may hold points, as ph.ecog does."""
        inner = node
        while isinstance(inner, ast.Attribute):
            inner = inner.value
        if not isinstance(inner, ast.Name):
            self.fail(node, "this has no place in an expression")
        name = self.typed(node).strip("`").strip()
        if not name:
            self.fail(node, "the name is empty")
        if "`" in name:
            self.fail(node, "put one pair of backticks around the whole name")
        return name

    def typed(self, node: ast.expr) -> str:
        return self.source.text[self._place(node.col_offset) : self._place(node.end_col_offset or 0)]

    def fail(self, node: ast.expr, fault: str) -> NoReturn:
        self.source.fail(self._place(node.col_offset), fault)

    def _place(self, offset: int) -> int:
        """Python counts in bytes."""
        return self.start + len(self.code.encode()[:offset].decode())

    def _label(self, node: ast.expr) -> str:
        if not QUOTED.fullmatch(self.typed(node)):
            self.fail(node, "a label is one text in quotes")
        return re.sub(r"""\\(["'\\])""", r"\1", self.typed(node)[1:-1])

    def _condition(self, node: ast.expr) -> Expression:
        tree = self.converted(node)
        if isinstance(tree, Label | Number):  # as in `cp == 1 or 2`, which would hold in every row
            self.fail(node, "this is no condition; to allow several values, write as in cp in [1, 2]")
        return tree

    def _comparison(self, operator: ast.cmpop, left: ast.expr, right: ast.expr) -> Call:
        symbol = SYMBOLS.get(type(operator))
        if symbol in COMPARISONS:
            side = self.converted if symbol in ("==", "!=") else self.number
            return Call(symbol, (side(left), side(right)))
        if not isinstance(right, ast.List | ast.Tuple | ast.Set) or not right.elts:
            self.fail(right, "`in` takes a list, as in cp in [1, 2]")
        among = Call("in", tuple(map(self.converted, [left, *right.elts])))
        return among if isinstance(operator, ast.In) else Call("not", (among,))

    def _call(self, node: ast.Call) -> Expression:
        name = re.sub(r"^(np|numpy|math)\.", "", self.name(node.func))
        if name == "Q" and len(node.args) == 1 and isinstance(label := self.converted(node.args[0]), Label):
            return Column(label.text)
        if name not in FUNCTIONS:
            near = difflib.get_close_matches({"ln": "log"}.get(name, name), FUNCTIONS, 1)
            known = f"is it {near[0]}?" if near else f"there are {', '.join(FUNCTIONS)}"
            self.fail(node, f"there is no function {name:.40}; {known}")
        fewest, most = FUNCTIONS[name]
        if node.keywords or not fewest <= len(node.args) <= most:
            self.fail(node, f"{name} takes {'one argument' if most == 1 else 'two arguments or more'}")
        return Call(name, tuple(map(self.number, node.args)))


def condition(text: str) -> Expression:
    """
    >>> condition("age >= 40")
    Call(function='>=', arguments=(Column(name='age'), Number(value=40.0)))
    """
    source = Source("where", text)
    tree = source.expression()
    if isinstance(tree, Label | Number):
        source.fail(0, "this is no condition; is there a pair of quotes too many?")
    return tree


def definitions(text: str) -> list[Definition]:
    """`NAME = EXPRESSION`, or several with semicolons between them."""
    source = Source("define", text)
    found = []
    for part in re.finditer(r"[^;]*[^;\s][^;]*", source.outline):
        start, end = part.span()
        if not (equals := EQUALS.search(source.outline, start, end)):
            source.fail(start, "write NAME = EXPRESSION")
        found.append(Definition(source.column(start, equals.start()), source.expression(equals.end(), end)))
    return found


def _blank(quoted: re.Match[str]) -> str:
    text = quoted.group()
    return "_" * len(text) if text[0] == "`" else f'"{" " * (len(text) - 2)}"'
