"""The parts of the sites' rules, each against its definition."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from gradmesh_core.data.readers import read
from gradmesh_core.disclosure import few
from gradmesh_core.disclosure.bins import coarse_bins
from gradmesh_core.disclosure.differencing import difference
from gradmesh_core.disclosure.fingerprints import fingerprints
from gradmesh_core.jobs import set_up
from gradmesh_core.simulator import drive
from parties import Parties


@given(st.lists(st.integers(0, 12), min_size=1, max_size=6), st.integers(2, 8))
def test_a_group_that_passes_has_none_or_k_rows_outside_every_site(counts, k):
    total = sum(few.tally(np.array([count]), k) for count in counts)
    unsafe = any(0 < sum(counts) - own < k for own in [0, *counts])
    if unsafe or max(counts) >= k:  # where no site has K, it errs on the safe side
        assert few.too_few(total, k)[0] == unsafe


@given(st.lists(st.integers(0, 63), min_size=8, max_size=200), st.integers(2, 8))
def test_every_coarse_bin_holds_k_rows(scores, k):
    counts = np.bincount(scores, minlength=64)
    sizes = np.add.reduceat(counts, drive(coarse_bins(counts, k), np.eye(1)))
    assert sizes.sum() == len(scores) and sizes.min() >= k
    assert sizes.max() < 4 * k + counts.max()


@pytest.mark.parametrize("form", [pd.DataFrame, np.array, sparse.csr_array])
def test_fingerprints_count_the_rows_that_differ(form):
    X = np.random.default_rng(0).integers(3, size=(200, 3)).astype(float)  # many rows are equal

    def differing(other):
        return difference(*(fingerprints(read(form(rows))) for rows in (X, other)))

    changed = X.copy()
    changed[:3, 0] += 5
    assert [differing(other) for other in (X[::-1], X[2:], np.vstack([X, X[:4]]), changed)] == [0, 2, 4, 3]


@pytest.mark.parametrize("wide", [False, True])
def test_in_sparse_data_a_rare_column_goes_and_a_far_cell_takes_its_row(monkeypatch, wide):
    if wide:
        monkeypatch.setattr(set_up, "NEWTON_SIZE", 0)
        monkeypatch.setattr(set_up.limits, "HESSIAN_PARAMETERS", 0)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3, 100, 4)) * (rng.random((3, 100, 4)) < 0.5)
    X[1:, :, 3] = 0
    X[1, 0, 3] = 1
    X[2, 0, 0] = 1e4
    sites = {
        name: (sparse.csr_array(rows), rng.integers(2, size=100)) for name, rows in zip("abc", X, strict=True)
    }
    result = Parties().run(sites, algorithm="lbfgs").result
    assert list(result.coefficients) == ["(intercept)", "1", "2", "3"]
    assert "column 4 left out: non-zero in too few rows outside one site" in result.notes
    assert [site["rows"] for site in result.sites] == [100, 100, 95]
