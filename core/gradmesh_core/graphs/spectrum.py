"""λ = ‖W − 11ᵀ/n‖₂, and the eigenvalues of W that bound the rest."""

from collections.abc import Callable

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.graphs.arcs import DENSE_NODES, Arcs

MOST_EIGENVALUES = 64  # the most eigenvalues that describe a directed W


def spectrum(w: Arcs) -> tuple[float, list[tuple[float, float]]]:
    """λ, and eigenvalues other than the 1 as (real, imaginary), one of each conjugate pair."""
    if w.n == 1:
        return 0.0, []
    symmetric = w.symmetric
    if (first := _circulant_row(w)) is not None:
        others: Array = np.fft.rfft(first)[1:]
        lam = abs(others).max()
    elif symmetric:
        others = np.linalg.eigvalsh(w.dense())[:-1] if w.n <= DENSE_NODES else _symmetric_extremes(w)
        lam = abs(others).max()
    elif w.n <= DENSE_NODES:
        values = np.linalg.eigvals(w.dense())
        others = np.delete(values, values.real.argmax())
        lam = np.linalg.norm(w.dense() - 1 / w.n, 2)
    else:
        lam, others = _enclosing_region(w)
    if lam < 1e-13:  # exact averaging, but for rounding
        return 0.0, [(0.0, 0.0)]
    kept = np.array([others.real.min(), others.real.max()]) if symmetric else outermost(others)
    return float(lam), [(float(z.real), float(z.imag)) for z in np.unique(kept)]


def _circulant_row(w: Arcs) -> Array | None:
    """The first row, if every row is a rotation of it. Then its Fourier transform is the spectrum."""
    first = np.bincount(w.columns[w.rows == 0], w.values[w.rows == 0], w.n)
    rotated = len(w.values) == w.n * np.count_nonzero(first)
    if not rotated or not np.array_equal(first[(w.columns - w.rows) % w.n], w.values):
        return None
    first[0] = w.diagonal[0]
    return first


def outermost(values: Array) -> Array:
    """Those of largest modulus, and the farthest in each of a fan of directions."""
    values = np.unique(values.real + 1j * abs(values.imag))
    if len(values) <= MOST_EIGENVALUES:
        return values
    farthest = [
        (values * np.exp(-1j * angle)).real.argmax() for angle in np.linspace(0, np.pi, MOST_EIGENVALUES // 2)
    ]
    return values[[*np.argsort(abs(values))[-MOST_EIGENVALUES // 2 :], *farthest]]


def _symmetric_extremes(w: Arcs) -> Array:
    """The smallest eigenvalue and the second largest."""
    matrix = w.sparse()
    if abs(w.rows - w.columns).max() == 1:  # a path: the slowest case for Lanczos, and already tridiagonal
        return _tridiagonal_extremes(w.diagonal, matrix.diagonal(1), w.n - 2)
    return lanczos(lambda x: matrix @ x, w.n)


def _enclosing_region(w: Arcs) -> tuple[float, Array]:
    """λ, and the edge of a region that holds the other eigenvalues of a large directed W.

    They lie within λ of 0, within 1 − d of the least self-weight d (Gershgorin), and have real parts
    between the extreme eigenvalues of (W + Wᵀ)/2 (Bendixson).
    """
    matrix = w.sparse()
    transposed = matrix.T.tocsr()
    lam = np.sqrt(lanczos(lambda x: transposed @ (matrix @ x), w.n, np.s_[1:])[0])
    low, high = lanczos(lambda x: (matrix @ x + transposed @ x) / 2, w.n)
    x = low + (high - low) * (1 + np.cos(np.linspace(0, np.pi, MOST_EIGENVALUES))) / 2
    d = w.diagonal.min()
    return lam, x + 1j * np.sqrt(np.minimum(lam**2 - x**2, (1 - x) * (1 + x - 2 * d)).clip(0))


def lanczos(matvec: Callable[[Array], Array], n: int, wanted: slice = np.s_[:]) -> Array:
    """A symmetric operator's [least, greatest][wanted] eigenvalues, on vectors that sum to 0.

    SciPy's `eigsh` restarts, so a spectral gap g costs it about 1/g products, which is too slow on long,
    thin graphs. This never restarts and takes about 1/√g. Its vectors lose their orthogonality, but that
    only repeats eigenvalues and leaves the extremes right.
    """
    q = np.random.default_rng(0).standard_normal(n)
    q -= q.mean()
    q /= np.linalg.norm(q)
    previous_q = np.zeros(n)
    extremes = np.full(2, np.inf)
    next_check = 40
    alphas = []
    betas = [0.0]
    for k in range(1, 20 * n):  # exact arithmetic would need n at most
        r = matvec(q) - betas[-1] * previous_q
        alphas.append(r @ q)
        r -= alphas[-1] * q
        r -= r.mean()
        betas.append(float(np.linalg.norm(r)))
        exhausted = betas[-1] < 1e-13
        if exhausted or k == next_check:
            last = extremes
            extremes = _tridiagonal_extremes(np.array(alphas), np.array(betas[1:-1]), k - 1)
            if exhausted or (abs(extremes - last) <= 1e-14 + 1e-8 * (1 - abs(extremes)))[wanted].all():
                break
            next_check += 20 + k // 4
        previous_q = q
        q = r / betas[-1]
    return extremes[wanted]


def _tridiagonal_extremes(diagonal: Array, off_diagonal: Array, rank: int) -> Array:
    """The smallest eigenvalue, and the one of this rank."""
    from scipy.linalg import eigvalsh_tridiagonal

    return np.concatenate([eigvalsh_tridiagonal(diagonal, off_diagonal, "i", (k, k)) for k in (0, rank)])
