"""Methods, graphs and compressors that cannot go together, as the answer would be wrong."""

from gradmesh_core.errors import InputError
from gradmesh_core.graphs.mesh import Mesh
from gradmesh_core.jobs.choice import compresses_gossip
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.methods.gossip.mixing import is_repeated
from gradmesh_core.wording import option


def refuse_clashes(spec: Spec, algorithm: str, mesh: Mesh) -> None:
    compresses = compresses_gossip(spec)
    if algorithm == "exact-diffusion":
        if mesh.changes or compresses:
            cause = option("compress") + " changes them" if compresses else "this graph changes"
            raise InputError(
                "exact-diffusion needs the same weights in every round, and " + cause + "; use gt"
            )
        if not mesh.symmetric:
            raise InputError(
                "exact-diffusion needs symmetric weights, and these are not; use push-pull or gt"
            )
    if algorithm == "push-pull" and spec.l1:
        fault = " cannot go with push-pull, whose sites take steps of different sizes; use gt"
        raise InputError(option("l1") + fault)
    if compresses and is_repeated(spec.mixing):
        fault = " chebyshev needs whole messages, so it cannot go with "
        raise InputError(option("mixing") + fault + option("compress") + "; leave one out")
    if spec.compress.startswith("topk") and mesh.changes:
        fault = " topk keeps a total of what each neighbour sent, so it needs the same links in every round"
        raise InputError(option("compress") + fault + "; use randk")
    if spec.step == "theory" and (compresses or mesh.changes):
        fault = " theory is for whole messages on a fixed graph; give a number, or leave it out"
        raise InputError(option("step") + fault)
