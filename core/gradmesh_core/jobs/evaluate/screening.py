"""Before any score is summed: the rows that may be scored, and the sites whose scores may be shown."""

from functools import partial

import numpy as np
from msgspec import Struct

from gradmesh_core.arrays import Array
from gradmesh_core.data.encoding import Encoding
from gradmesh_core.disclosure import scores as rules
from gradmesh_core.disclosure.differencing import RowMemory
from gradmesh_core.disclosure.fingerprints import secret_choice
from gradmesh_core.disclosure.leaving_out import MAX_PASSES, loss_warnings
from gradmesh_core.errors import InputError
from gradmesh_core.families import family_named
from gradmesh_core.jobs.context import Job
from gradmesh_core.jobs.evaluate.rows import Scored
from gradmesh_core.protocol.requests import Routine, Sum
from gradmesh_core.wording import listed, option


class Screened(Struct, frozen=True):
    """From the root to every site."""

    rows: list[int]  # that are scored, at each site
    lost: list[int]  # to the rules
    hidden: list[bool]
    notes: list[str]

    def warnings(self, names: list[str]) -> list[str]:
        lost = dict(zip(names, self.lost, strict=True))
        cause = "a few stood apart in their predictions or outcomes, or from an earlier job's rows"
        return loss_warnings(lost, [cause])


def screen(job: Job, encoding: Encoding, sites: list[Scored], k: int) -> Routine[Screened]:
    """`sites` has each local site's rows, and loses those that may not be scored."""
    n = job.mesh.n
    classes = _class_counts(encoding, np.zeros(0)).size
    counts = np.zeros((4, n))
    has_enough = np.zeros((n, classes))
    thin_total = np.zeros((2, classes))
    for i, node in enumerate(job.local_nodes):
        usable = sites[i].keeping(sites[i].weight > 0)
        memory = job.memories[i] if k > 1 and job.memories else None
        rows = sites[i] = _without_exposed(job, encoding, usable, memory, k) if k > 1 else usable
        in_class = _class_counts(encoding, rows.y)
        is_thin, tally = rules.class_tally(in_class, k)
        is_near = memory is not None and rules.is_near_earlier(memory, rows.prints, k)
        counts[:, node] = rows.rows, usable.rows - rows.rows, is_thin, is_near
        has_enough[node] = in_class >= k
        thin_total += tally
    judge = partial(_judge, job.mesh.names, encoding.target, k)
    found: Screened = yield Sum(counts[None], has_enough[None], thin_total[None], then=judge, reply=Screened)
    if k > 1 and not all(found.hidden):
        for memory, rows in zip(job.memories, sites, strict=False):
            rules.remember_alone(memory, rows.prints)
    return found


def _judge(names: list[str], target: str, k: int, counts: Array, has_enough: Array, total: Array) -> Screened:
    rows, lost, is_thin, is_near = counts.round().astype(int)
    if not rows.any():
        raise InputError(
            "no row can be scored" + (", as the sites' rules left all out" if lost.any() else "")
        )
    hidden = rules.sites_to_hide(is_thin > 0, has_enough > 0.5, total, rows, k)
    if hidden is None:
        raise InputError(
            f"a value of {target} has too few rows outside one site to hide them, which a site's "
            + option("min_count")
            + " does not allow; add sites or rows"
        )
    notes: list[str] = []
    if is_near.any():
        hidden[:] = True
        near = listed([names[node] for node in np.flatnonzero(is_near)])
        notes = [
            f"No site's scores are shown: at {near}, the rows differ by only a few from an earlier "
            "job's. With " + option("pad") + ", such a site leaves out a few more instead."
        ]
    elif hidden.any():
        notes = [
            f"A site with under {k} rows of an outcome is hidden, and so are enough others that the pooled "
            "scores do not give its own back."
        ]
    return Screened(rows.tolist(), lost.tolist(), hidden.tolist(), notes)


def _class_counts(encoding: Encoding, y: Array) -> Array:
    """For numbers, the one class is those that are not 0, as few counts of a rare event are."""
    classes = y if encoding.labels else y != 0
    counts = np.bincount(classes.astype(int), minlength=max(encoding.outputs, 2))
    return counts if encoding.labels else counts[1:]


def _without_exposed(job: Job, encoding: Encoding, rows: Scored, memory: RowMemory | None, k: int) -> Scored:
    """A site that leaves out one row leaves out K. If rows still stand apart, none is scored."""
    for _ in range(MAX_PASSES):
        if rows.rows < k:
            break
        exposed = rules.standing_apart(_summed(encoding, rows), k)
        if not (len(exposed) or (job.spec.pad and memory and rules.is_near_earlier(memory, rows.prints, k))):
            return rows
        stays = np.ones(rows.rows, dtype=bool)
        stays[exposed] = False
        padding = secret_choice(rows.prints[stays], max(k - len(exposed), 0), job.secret, rows.prints)
        stays[np.flatnonzero(stays)[padding]] = False
        rows = rows.keeping(stays)
    return rows.keeping(np.zeros(rows.rows, dtype=bool))


def _summed(encoding: Encoding, rows: Scored) -> list[Array]:
    """What the totals are made of, but for classes, which are counted."""
    columns = [rows.weight, rows.offset, *rows.s]
    if encoding.family == "cox":
        return columns
    means = family_named(encoding.family).mean(rows.s)
    return [*columns, *means] if encoding.labels else [*columns, *means, rows.y - means[0]]
