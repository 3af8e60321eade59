"""From the text of `--formula` to its terms, by the rules of R, patsy and formulaic.

sum     = product { (+ | -) product }
product = cross { (* | /) cross }         a*b is a + b + a:b, and a/b is a + a:b
cross   = power { : power }
power   = atom [ (** | ^) N ]             all products of up to N of its terms
atom    = ( sum ) | 0 | 1 | a column | a call
"""

import ast
import re
from collections.abc import Iterable
from typing import Any, TypeAlias

from gradmesh.inputs.expressions import Reader, Source
from gradmesh_core import limits
from gradmesh_core.data.table import key, spell
from gradmesh_core.expressions.formula import Factor, Formula, column_name
from gradmesh_core.expressions.tree import Column, Expression, Label, Number, columns_in

Term: TypeAlias = tuple[Factor, ...]
NAME = re.compile(r"\w[\w.]*")
MOST_BRACKETS = 30
# What each call takes after its value, in order.
ARGUMENTS = {
    "I": (),
    "C": ("reference",),
    "poly": ("degree",),
    "bs": ("df", "knots", "degree", "lower_bound", "upper_bound"),
    "ns": ("df", "knots", "lower_bound", "upper_bound"),
}
ELSEWHERE = {
    "factor": "write C(COLUMN)",
    "as.factor": "write C(COLUMN)",
    "cr": "write ns(COLUMN, df=N) for a natural cubic spline",
    "rcs": "write ns(COLUMN, df=N), where N is one less than the knots",
    "offset": "an offset and an exposure are options of their own",
    "Surv": "the time and the event are options of their own; start the formula with ~",
    "strata": "a Cox model is stratified by site, and by nothing else",
    "cluster": "clusters go in the option for standard errors",
}


def formula(text: str) -> Formula:
    """
    >>> formula("y ~ (a + b)**2 - a + C(c)").spelled()
    'y ~ b + C(c) + a:b'
    """
    return FormulaReader(Source("formula", text)).formula()


class FormulaReader:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.at = 0
        self.depth = 0  # in brackets
        self.intercept = True
        self.places: dict[Factor, int] = {}

    def formula(self) -> Formula:
        outline = self.source.outline
        if "~" not in outline:
            self.source.fail(0, "write TARGET ~ TERMS")
        tilde = outline.index("~")
        target = self._target(tilde) if outline[:tilde].strip() else None
        self.at = tilde + 1
        terms = self._sum()
        if rest := outline[self.at :].strip():
            faults = {"|": "there are no random effects; try + site", ")": "this bracket was never opened"}
            missing = (
                "an operator is missing; put backticks around a name with spaces, and I() around arithmetic"
            )
            self.source.fail(self.at, faults.get(rest[0], missing))
        self._refuse_clashes(target)
        return Formula(target, tuple(sorted(terms, key=len)), self.intercept)

    def _target(self, end: int) -> Expression:
        factor = self._factor(0, end)
        if factor.kind != "plain":
            self.source.fail(0, "the target is a column or an expression, such as log(y) or I(y > 0)")
        return factor.value

    def _refuse_clashes(self, target: Expression | None) -> None:
        as_labels: dict[str, Factor] = {}
        for factor, place in self.places.items():
            first = as_labels.setdefault(key(factor.column), factor)
            if "C" in (factor.kind, first.kind) and factor != first:
                self.source.fail(
                    place, f"{factor.column} is also written {first.spelled()}; write it one way"
                )
            if target is not None and key(factor.column) == key(column_name(target)):
                self.source.fail(place, "this is the target")

    def _takes(self, *symbols: str) -> str | None:
        """Step over the next symbol, if it is one of these."""
        outline = self.source.outline
        while outline[self.at : self.at + 1] == " ":
            self.at += 1
        symbol = next((symbol for symbol in symbols if outline.startswith(symbol, self.at)), None)
        self.at += len(symbol or "")
        return symbol

    def _sum(self) -> list[Term]:
        terms: list[Term] = []
        sign = self._takes("+", "-") or "+"
        while True:
            self._takes()
            if found := re.match(r"[01](?![\w.]| *[*:/^])", self.source.outline[self.at :]):
                self.intercept = (found.group() == "1") == (sign == "+")
                self.at += 1
            elif sign == "+":
                terms = self._distinct([*terms, *self._product()])
            else:
                unwanted = set(map(frozenset, self._product()))
                terms = [term for term in terms if frozenset(term) not in unwanted]
            if not (sign := self._takes("+", "-") or ""):
                return terms

    def _product(self) -> list[Term]:
        terms = self._cross()
        while symbol := self._takes("*", "/"):
            right = self._cross()
            if symbol == "*":
                terms = self._distinct([*terms, *right, *self._crossed(terms, right)])
            else:
                every = tuple(dict.fromkeys(factor for term in terms for factor in term))
                terms = self._distinct([*terms, *self._crossed([every], right)])
        return terms

    def _cross(self) -> list[Term]:
        terms = self._power()
        while self._takes(":"):
            terms = self._crossed(terms, self._power())
        return terms

    def _power(self) -> list[Term]:
        start = self.at
        terms = own = self._atom()
        if not self._takes("**", "^"):
            return terms
        if len(own) == 1:  # R and patsy give x for x**2, and say nothing
            self.source.fail(start, "write I(x**2) for a power of a column, or poly(x, 2)")
        if not (order := re.match(r" *([1-9])(?![\w.])", self.source.outline[self.at :])):
            self.source.fail(self.at, "a power of terms is a whole number from 1 to 9")
        self.at += order.end()
        for _ in range(int(order.group(1)) - 1):
            terms = self._distinct([*terms, *self._crossed(terms, own)])
        return terms

    def _atom(self) -> list[Term]:
        outline = self.source.outline
        if self._takes("("):
            opened = self.at - 1
            self.depth += 1
            if self.depth > MOST_BRACKETS:
                self.source.fail(opened, f"brackets go {MOST_BRACKETS} deep at most")
            terms = self._sum()
            if self._takes("|"):
                self.source.fail(opened, "there are no random effects; try + site")
            if not self._takes(")"):
                rest = outline[self.at :].strip()
                self.source.fail(
                    *(self.at, "put I() around arithmetic") if rest else (opened, "this is never closed")
                )
            self.depth -= 1
            return terms
        start = self.at
        if not (name := NAME.match(outline, start)):
            dot = outline[start : start + 1] == "."
            self.source.fail(
                start, "name each column; a job with no formula takes all" if dot else "a term is missing"
            )
        self.at = name.end()
        if self._takes("("):
            self._skip_arguments()
        factor = self._factor(start, self.at)
        factor = next((known for known in self.places if _same(known, factor)), factor)
        self.places.setdefault(factor, start)
        return [(factor,)]

    def _skip_arguments(self) -> None:
        opened = self.at - 1
        depth = 1
        for bracket in re.finditer("[()]", self.source.outline[self.at :]):
            depth += 1 if bracket.group() == "(" else -1
            if not depth:
                self.at += bracket.end()
                return
        self.source.fail(opened, "this is never closed")

    def _crossed(self, left: list[Term], right: list[Term]) -> list[Term]:
        return self._distinct(tuple(dict.fromkeys((*one, *other))) for one in left for other in right)

    def _distinct(self, terms: Iterable[Term]) -> list[Term]:
        found: dict[frozenset[Factor], Term] = {}
        for term in terms:
            found.setdefault(frozenset(term), term)
            if len(found) > limits.TERMS:
                self.source.fail(self.at, f"a formula has {limits.TERMS} terms at most")
        return list(found.values())

    def _factor(self, start: int, end: int) -> Factor:
        outline = self.source.outline[start:end].strip()
        called = outline.partition("(")[0].strip() if "(" in outline else ""
        if called in ELSEWHERE:
            self.source.fail(start, ELSEWHERE[called])
        reader = Reader(self.source, start, end)
        if NAME.fullmatch(outline) and not re.fullmatch(r"[\d.]+", outline):  # it may be a word of Python's
            return Factor(Column(self.source.text[start:end].strip().strip("`").strip()))
        node = reader.syntax()
        if called in ARGUMENTS and isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
            factor = _called(reader, called, node)
        else:
            factor = Factor(reader.checked(node))
        if not columns_in(factor.value):
            self.source.fail(
                start, "this names no column; put I() around arithmetic, and backticks around a name"
            )
        return factor


def _same(one: Factor, other: Factor) -> bool:
    """Letter case does not count in a column's name."""
    return (
        one.kind == other.kind
        and isinstance(one.value, Column)
        and key(one.spelled()) == key(other.spelled())
    )


def _called(reader: Reader, name: str, node: ast.Call) -> Factor:
    known = ARGUMENTS[name]
    if not 1 <= len(node.args) <= 1 + len(known):
        reader.fail(node, f"{name} takes a value" + (f", and then {', '.join(known)}" if known else ""))
    given = dict(zip(known, node.args[1:], strict=False))
    for keyword in node.keywords:
        if keyword.arg not in known or keyword.arg in given:
            reader.fail(keyword.value, f"{name} takes {', '.join(known) or 'only a value'}, each once")
        given[keyword.arg] = keyword.value
    settings: dict[str, Any] = {"kind": "plain" if name == "I" else name}
    if name == "poly" and "degree" not in given:
        reader.fail(node, "give the degree, as in poly(x, 2)")
    for setting in given.keys() & {"df", "degree"}:
        if (count := _number(reader, given[setting])) % 1 or count < 1:
            reader.fail(given[setting], f"{setting} is a whole number from 1")
        settings[setting] = int(count)
    if knots := given.get("knots"):
        items = knots.elts if isinstance(knots, ast.List | ast.Tuple) else [knots]
        settings["knots"] = tuple(_number(reader, item) for item in items)
    settings["bounds"] = tuple(
        _number(reader, given[side]) for side in known[-2:] if side.endswith("bound") and side in given
    )
    if level := given.get("reference"):
        settings["reference"] = _level(reader, level)
    value = reader.checked(node.args[0])
    try:
        return Factor(value, **settings)
    except ValueError as error:
        reader.fail(node, str(error))


def _number(reader: Reader, node: ast.expr) -> float:
    tree = reader.converted(node)
    if not isinstance(tree, Number):
        reader.fail(node, "this must be a number")
    return tree.value


def _level(reader: Reader, node: ast.expr) -> str:
    """patsy writes it inside Treatment()."""
    if isinstance(node, ast.Call) and reader.name(node.func) == "Treatment":
        inner = [*node.args, *(keyword.value for keyword in node.keywords)]
        node = inner[0] if len(inner) == 1 else node
    tree = reader.converted(node)
    if not isinstance(tree, Label | Number):
        reader.fail(node, "the reference is a number, or a label in quotes")
    return tree.text if isinstance(tree, Label) else spell(tree.value)
