"""A site's rules. No job can loosen them."""

import math
from collections.abc import Collection
from dataclasses import dataclass

from gradmesh_core import limits
from gradmesh_core.errors import InputError
from gradmesh_core.graphs.mesh import Mesh
from gradmesh_core.protocol.requests import Mix, Request, SparseMix
from gradmesh_core.wording import option, rows_of


@dataclass(frozen=True)
class Policy:
    """The defaults are no rules at all, as for the user's own files. `STANDING` has an agent's."""

    min_count: int = 1  # K; above 1, the rules in `disclosure` bind too
    min_sites: int = 1
    masked_only: bool = False
    parameters_per_row: float = math.inf
    standing: bool = False  # it draws rows in secret, and remembers which rows each job used

    def check_sites(self, sites: int) -> None:
        """Before an agent reads its data or opens a link."""
        if sites < self.min_sites:
            raise InputError(
                f"it joins only jobs of {self.min_sites} sites or more (--min-sites), not {sites}"
            )
        if sites > limits.AGENTS:
            raise InputError(f"a job has {limits.AGENTS:,} agents at most")

    def check_model(self, parameters: int, rows: int, is_network: bool) -> None:
        """A model of a table that has nearly as many parameters as rows can give the rows back."""
        if parameters > self.parameters_per_row * rows:
            raise InputError(
                f"a model of {parameters:,} parameters on {rows_of(rows)} could hold those rows, and "
                f"it allows {self.parameters_per_row:g} for each row (--parameters-per-row); "
                "use more rows, or a smaller model with " + option("hidden" if is_network else "drop")
            )

    def check_batch(self, batch: int) -> None:
        if batch < self.min_count:
            fault = f"a gradient needs {self.min_count} rows to leave it (" + option("min_count")
            raise InputError(fault + "); raise " + option("batch"))

    def objection(self, request: Request, mesh: Mesh) -> str | None:
        """Why this request may not leave the site, if it may not."""
        if isinstance(request, Mix):
            return self.gossip_objection(mesh, request.matrices)
        if isinstance(request, SparseMix):
            return self.gossip_objection(mesh, [request.matrix], sparse=True)
        return None

    def gossip_objection(self, mesh: Mesh, matrices: Collection[str], sparse: bool = False) -> str | None:
        """The same for any round with these matrices. With `sparse`, each node picks its own entries."""
        if mesh.no_doubly and "doubly" in matrices:
            return mesh.no_doubly
        if not self.masked_only or mesh.n == 1:
            return None
        if sparse:
            return (
                "no mask can hide entries that each site picks for itself (--masked-only); use "
                + option("compress")
                + " randk, or none"
            )
        if mesh.turns:
            fault = "a site may hear one other alone, or compare sums that differ by one (--masked-only); "
            if mesh.turns.loss:
                return "when links are lost, " + fault + "leave out " + option("link_loss")
            return (
                "on a graph that changes, " + fault + "use a fixed " + option("topology") + ", such as auto"
            )
        if not mesh.has_one_matrix and set(matrices) != {"doubly"}:
            return (
                "it cannot tell that row- and column-stochastic weights hide its gradient on this graph "
                "(--masked-only); use a "
                + option("topology")
                + " where all degrees are equal, such as complete"
            )
        if not mesh.isolation:
            return None
        observer, exposed = mesh.isolation
        fault = f"on this graph {observer} could isolate the gradient of {exposed} (--masked-only); "
        if mesh.n == 2:
            return fault + "no graph of two sites will do, so use newton or lbfgs"
        remedy = "use " + option("topology") + " complete"
        if (
            mesh.topology == "auto"
        ):  # which has that name only where sites that accept no connections bound it
            return (
                fault + "let all sites but one accept connections and " + remedy + ", or use newton or lbfgs"
            )
        return fault + remedy + ", or auto with plain mixing"


STANDING = Policy(min_count=5, min_sites=3, masked_only=True, parameters_per_row=0.33, standing=True)
