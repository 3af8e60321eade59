"""How fast a graph that changes mixes, and how fast row- and column-stochastic weights do."""

from dataclasses import replace
from typing import TypeAlias

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.graphs.arcs import DENSE_NODES, Arcs
from gradmesh_core.graphs.mesh import PushPull
from gradmesh_core.graphs.spectrum import lanczos, outermost, spectrum
from gradmesh_core.graphs.turns import Turns, faded

Rate: TypeAlias = tuple[float, list[tuple[float, float]]]  # λ and the spectrum, as in a Mesh
POWER_STEPS = 1_000  # for a large graph's Perron vector, and then for its second eigenvalue


def doubly_rate(turns: Turns) -> Rate:
    if not turns.changes:
        return spectrum(turns.graphs[0].arcs)
    _, eigenvalues = spectrum(mean_weights(turns, "doubly"))
    return _mean_square_lam(turns), [*eigenvalues, *_most_negative(turns)]


def push_pull_rate(turns: Turns) -> tuple[Rate, PushPull]:
    """The slower of R and C, with the eigenvalues of both; and each on its own."""
    row_values, u = _perron(mean_weights(turns, "row"))
    column_values, v = _perron(mean_weights(turns, "column").transposed())
    own = turns.graphs[0]
    facts = PushPull(
        row_lam=float(abs(row_values).max(initial=0)),
        column_lam=float(abs(column_values).max(initial=0)),
        overlap=float(len(u) * u @ v),
        largest_share=float(len(v) * v.max()),
        are_doubly=not turns.changes
        and "doubly" in own.serves
        and all(np.allclose(own.matrix(name).values, own.arcs.values) for name in ("row", "column")),
    )
    eigenvalues = [(float(z.real), float(z.imag)) for z in outermost(np.append(row_values, column_values))]
    return (max(facts.row_lam, facts.column_lam), eigenvalues), facts


def mean_weights(turns: Turns, matrix: str) -> Arcs:
    """The expected matrix, over the turns and the draws."""
    parts = [faded(graph.matrix(matrix), turns.loss, matrix) for graph in turns.graphs]
    n = parts[0].n
    if turns.shuffled:
        rows, columns = np.nonzero(~np.eye(n, dtype=bool))
        weight = parts[0].values.sum() / len(rows)
        return Arcs(rows, columns, np.full(len(rows), weight), np.full(n, 1 - (n - 1) * weight))
    keys, where = np.unique(np.concatenate([w.rows * n + w.columns for w in parts]), return_inverse=True)
    values = np.bincount(where, np.concatenate([w.values for w in parts])) / len(parts)
    return Arcs(keys // n, keys % n, values, np.mean([w.diagonal for w in parts], axis=0))


def _mean_square_lam(turns: Turns) -> float:
    """λ² = ‖E[WᵀW] − 11ᵀ/n‖₂.

    If links are lost with chance p, E[WᵀW] = E[W]ᵀE[W] + 2p(1 − p)·L, where L is the Laplacian of the
    squared weights.
    """
    n = turns.graphs[0].arcs.n
    p = turns.loss
    terms = []
    for graph in turns.graphs:
        w = graph.arcs
        variance = 2 * p * (1 - p) * w.values**2
        laplacian = replace(w, values=-variance, diagonal=np.bincount(w.rows, variance, n))
        as_matrix = Arcs.dense if n <= DENSE_NODES else Arcs.sparse
        mean = as_matrix(faded(w, p, "doubly"))
        terms.append(mean.T @ mean + as_matrix(laplacian))
    square = sum(terms[1:], terms[0]) / len(terms)
    if turns.shuffled:  # no direction is special, so each has the mean of the eigenvalues other than the 1
        largest = (square.trace() - 1) / (n - 1)
    elif n <= DENSE_NODES:
        largest = np.linalg.eigvalsh(square - 1 / n)[-1]
    else:
        largest = lanczos(lambda x: square @ x, n, np.s_[1:])[0]
    return float(np.sqrt(max(largest, 0)))


def _most_negative(turns: Turns) -> list[tuple[float, float]]:
    """The least real part in any one turn, which the mean hides although it bounds a stable step."""
    reals = [real for graph in turns.graphs for real, _ in spectrum(graph.arcs)[1]]
    return [(min(reals), 0.0)] if reals else []


def _perron(w: Arcs) -> tuple[Array, Array]:
    """A row-stochastic matrix's eigenvalues other than the 1, and the u ≥ 0 with uᵀW = uᵀ and sum 1."""
    n = w.n
    if abs(w.column_sums() - 1).max() < 1e-12:
        return np.array([complex(*z) for z in spectrum(w)[1]]), np.full(n, 1 / n)
    if n <= DENSE_NODES:
        values, vectors = np.linalg.eig(w.dense().T)
        first = values.real.argmax()
        u = abs(vectors[:, first])
        return np.delete(values, first), u / u.sum()
    matrix = w.sparse().T.tocsr()
    u = np.full(n, 1 / n)
    x = np.random.default_rng(0).standard_normal(n)
    growth = []
    for _ in range(POWER_STEPS):
        u = matrix @ u
        x = matrix @ (x - x.mean())
        growth.append(max(float(np.linalg.norm(x)), 1e-100))
        x /= growth[-1]
    lam = min(float(np.exp(np.log(growth[POWER_STEPS // 2 :]).mean())), 1 - 1 / n**2)
    # Gershgorin's disc bounds the negative end.
    return np.array([lam, max(-lam, 2 * w.diagonal.min() - 1)], dtype=complex), u / u.sum()
