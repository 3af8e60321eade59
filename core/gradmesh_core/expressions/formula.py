"""A formula as data: its target, and terms that are each a product of factors."""

from itertools import pairwise
from typing import Literal

from msgspec import Struct

from gradmesh_core import limits
from gradmesh_core.expressions.tree import FUNCTIONS, Call, Column, Expression, Label, Number, spelled

CURVES = ("poly", "bs", "ns")  # the kinds of factor that make several columns of one number
NATURAL_BOUNDS = {3: 0.1, 4: 0.05, 5: 0.05, 6: 0.05}  # Harrell's outer quantile, by the number of knots


class Factor(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """`plain` is numbers or labels, whichever its value is; `C` is labels in any case."""

    value: Expression
    kind: Literal["plain", "C", "poly", "bs", "ns"] = "plain"
    reference: str | None = None  # C's baseline
    degree: int = 3  # of poly and bs
    df: int = 0  # a spline's columns, if its knots are to come from quantiles
    knots: tuple[float, ...] = ()  # the inner ones
    bounds: tuple[float, ...] = ()  # the two outer ones

    def __post_init__(self) -> None:
        if not 1 <= self.degree <= limits.DEGREE:
            raise ValueError(f"the degree is from 1 to {limits.DEGREE}")
        fewest = self.degree if self.kind == "bs" else 2
        if (self.df and not fewest <= self.df <= limits.SPLINE_COLUMNS) or len(
            self.knots
        ) > limits.SPLINE_COLUMNS:
            raise ValueError(f"df is from {fewest} to {limits.SPLINE_COLUMNS}")
        if self.kind in ("bs", "ns") and bool(self.df) == bool(self.knots):
            raise ValueError("give either df or knots")
        if len(self.bounds) not in (0, 2):
            raise ValueError("give both lower_bound and upper_bound, or neither")
        ordered = (-1e300, *self.bounds[:1], *self.knots, *self.bounds[1:], 1e300)
        if not all(low < high for low, high in pairwise(ordered)):
            raise ValueError("the knots must rise, and lie between the bounds")

    @property
    def column(self) -> str:
        """The name of the column that holds its value."""
        return column_name(self.value)

    @property
    def name(self) -> str:
        """Among a result's terms."""
        return self.spelled() if self.kind in CURVES else self.column

    def spelled(self) -> str:
        if self.kind == "plain":
            return spelled_alone(self.value)
        arguments = [spelled(self.value)]
        if self.reference is not None:
            arguments.append(f"reference={spelled(Label(self.reference))}")
        if self.kind == "poly":
            arguments.append(str(self.degree))
        if self.df:
            arguments.append(f"df={self.df}")
        if self.knots:
            arguments.append(f"knots=[{', '.join(spelled(Number(knot)) for knot in self.knots)}]")
        if self.kind == "bs" and self.degree != 3:
            arguments.append(f"degree={self.degree}")
        for side, bound in zip(("lower", "upper"), self.bounds, strict=False):
            arguments.append(f"{side}_bound={spelled(Number(bound))}")
        return f"{self.kind}({', '.join(arguments)})"

    def knot_shares(self) -> list[float]:
        """The quantiles at which its knots go, the two outer ones too."""
        if self.kind == "bs":
            inner = self.df - self.degree if self.df else 0
            outer = min(0.05, 0.5 / (inner + 1))
            return [outer, *(i / (inner + 1) for i in range(1, inner + 1)), 1 - outer]
        count = self.df + 1 if self.df else 2
        outer = NATURAL_BOUNDS.get(self.df + 1 if self.df else 4, 0.025)
        return [outer + (1 - 2 * outer) * i / (count - 1) for i in range(count)]


class Formula(Struct, frozen=True, forbid_unknown_fields=True):
    target: Expression | None
    terms: tuple[tuple[Factor, ...], ...]
    intercept: bool = True

    def __post_init__(self) -> None:
        if not all(self.terms):
            raise ValueError("a term has a factor at least")

    @property
    def factors(self) -> list[Factor]:
        return list(dict.fromkeys(factor for term in self.terms for factor in term))

    def values(self) -> dict[str, Expression]:
        """The columns that the target and the factors are made of, by name."""
        return {column_name(value): value for value in self.expressions()}

    def expressions(self) -> list[Expression]:
        return [*([] if self.target is None else [self.target]), *(factor.value for factor in self.factors)]

    def spelled(self) -> str:
        terms = " + ".join(":".join(factor.spelled() for factor in term) for term in self.terms) or "1"
        left = "" if self.target is None else spelled_alone(self.target)
        return f"{left} ~ {terms}{'' if self.intercept else ' - 1'}".strip()


def column_name(value: Expression) -> str:
    return value.name if isinstance(value, Column) else spelled_alone(value)


def spelled_alone(value: Expression) -> str:
    """As it stands in a formula, where + and * mean something else."""
    stands_alone = isinstance(value, Column) or (isinstance(value, Call) and value.function in FUNCTIONS)
    return spelled(value) if stands_alone else f"I({spelled(value)})"
