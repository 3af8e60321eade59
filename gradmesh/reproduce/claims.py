"""A claim is a measured number and the range that the talk's words allow it."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Claim:
    text: str
    measured: float
    at_least: float = -math.inf
    at_most: float = math.inf

    @property
    def holds(self) -> bool:
        """A measurement that is not finite comes from a run that failed, and proves nothing."""
        return math.isfinite(self.measured) and bool(self.at_least <= self.measured <= self.at_most)

    @property
    def threshold(self) -> str:
        if self.at_least == -math.inf:
            return f"≤ {self.at_most:g}"
        return (
            f"≥ {self.at_least:g}" if self.at_most == math.inf else f"{self.at_least:g} to {self.at_most:g}"
        )


Outcome: TypeAlias = "tuple[Figure, list[Claim]]"


@dataclass(frozen=True)
class Report:
    """One experiment's claims."""

    name: str
    title: str
    figure: Path
    claims: list[Claim]

    def __str__(self) -> str:
        lines = [f"{self.name}: {self.title}  ({self.figure})"]
        for claim in self.claims:
            verdict = "holds" if claim.holds else "FAILS"
            lines.append(f"  {verdict} {claim.measured:>9.3g}  {claim.threshold:<14}  {claim.text}")
        return "\n".join(lines)

    def to_json(self) -> list[dict[str, Any]]:
        """A number that is not finite, such as a bound that a claim does not have, is null."""

        def number(value: float) -> float | None:
            return float(value) if math.isfinite(value) else None

        return [
            {"experiment": self.name, "figure": str(self.figure), "claim": claim.text, "holds": claim.holds}
            | {
                "measured": number(claim.measured),
                "least": number(claim.at_least),
                "most": number(claim.at_most),
            }
            for claim in self.claims
        ]
