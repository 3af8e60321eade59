"""A site's rules. No job can loosen them."""

from dataclasses import dataclass

from gradmesh_core import limits
from gradmesh_core.errors import InputError
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.methods.recipes import GOSSIP
from gradmesh_core.protocol.requests import Mix, Request
from gradmesh_core.wording import option

UNMASKED = "it takes only masked sums (--masked-only), and gossip is not masked; use newton or lbfgs"


@dataclass(frozen=True)
class Policy:
    """The defaults are no rules at all, as for the user's own files."""

    min_count: int = 1
    min_sites: int = 1
    masked_only: bool = False

    def admit(self, spec: Spec, sites: int) -> None:
        """Before an agent reads its data or opens a link."""
        if sites < self.min_sites:
            raise InputError(
                f"it joins only jobs of {self.min_sites} sites or more (--min-sites), not {sites}"
            )
        if sites > limits.AGENTS:
            raise InputError(f"a job has {limits.AGENTS:,} agents at most")
        if self.masked_only and spec.algorithm in GOSSIP and GOSSIP[spec.algorithm].rule.mixes:
            raise InputError(UNMASKED)
        if spec.objective is None and spec.batch and spec.batch < self.min_count:
            fault = f"a gradient needs {self.min_count} rows to leave it (" + option("min_count")
            raise InputError(fault + "); raise " + option("batch"))

    def objection(self, request: Request, sites: int) -> str | None:
        """Why this request may not leave the site, if it may not."""
        return UNMASKED if self.masked_only and isinstance(request, Mix) and sites > 1 else None
