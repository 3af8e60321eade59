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
    caveat: str = ""  # why a correct method may miss this range

    @property
    def holds(self) -> bool:
        """A measurement that is not finite comes from a run that failed, and proves nothing."""
        return math.isfinite(self.measured) and bool(self.at_least <= self.measured <= self.at_most)

    @property
    def fails(self) -> bool:
        """Whether it points to a fault. A caveat covers a number out of range, but not a run that failed."""
        return not self.holds and not (self.caveat and math.isfinite(self.measured))

    @property
    def verdict(self) -> str:
        if self.holds:
            return "holds"
        return "FAILS" if self.fails else "does not hold"

    @property
    def threshold(self) -> str:
        if self.at_least == -math.inf:
            return f"≤ {self.at_most:g}"
        return (
            f"≥ {self.at_least:g}" if self.at_most == math.inf else f"{self.at_least:g} to {self.at_most:g}"
        )


Outcome: TypeAlias = "tuple[Figure, list[Claim]]"


def power_claim(text: str, measured: float, wanted: float) -> Claim:
    """A fitted exponent must be within 15% of the theory's."""
    slack = 0.15 * abs(wanted)
    return Claim(text, measured, wanted - slack, wanted + slack)


def speedup_claims(who: str, n: int, theorem: tuple[str, float], tuned: tuple[str, float]) -> list[Claim]:
    """A linear speed-up is 0.8n or more. Each of the two figures comes with the words for its baseline."""
    caveat = "The theorems fix the centralized method's step too, and promise nothing against a tuned one."
    return [
        Claim(f"{who} on {n} nodes: speed-up {theorem[0]}", theorem[1], at_least=0.8 * n),
        Claim(f"{who} on {n} nodes: speed-up {tuned[0]}", tuned[1], at_least=0.8 * n, caveat=caveat),
    ]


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
            lines.append(f"  {claim.verdict:<13} {claim.measured:>9.3g}  {claim.threshold:<16}  {claim.text}")
        caveats = dict.fromkeys(claim.caveat for claim in self.claims if not (claim.holds or claim.fails))
        return "\n".join([*lines, *(f"  {caveat}" for caveat in caveats)])

    def to_json(self) -> list[dict[str, Any]]:
        """A number that is not finite, such as a bound that a claim does not have, is null."""

        def number(value: float) -> float | None:
            return float(value) if math.isfinite(value) else None

        return [
            {
                "experiment": self.name,
                "figure": str(self.figure),
                "claim": claim.text,
                "holds": claim.holds,
                "fails": claim.fails,
                "caveat": claim.caveat or None,
                "measured": number(claim.measured),
                "least": number(claim.at_least),
                "most": number(claim.at_most),
            }
            for claim in self.claims
        ]
