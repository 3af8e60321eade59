"""A family is one class and one name: here the exponential, against statsmodels."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from gradmesh_core import families
from gradmesh_core.families.base import Family
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.simulator import simulate
from small_jobs import sites_of


class Exponential(Family):
    """Waiting times with the mean eˢ: the loss is s + y·e⁻ˢ."""

    def loss(self, s, y):
        return s + y * np.exp(-s)

    def mean(self, s):
        return np.exp(s)

    def slope(self, s, y):
        return 1 - y * np.exp(-s)

    def curvature(self, s):
        return np.ones_like(s)  # its expected value, as in Fisher scoring


@pytest.mark.parametrize("algorithm", ["newton", "lbfgs", "gt"])
def test_a_new_family_needs_no_other_change(monkeypatch, algorithm):
    monkeypatch.setattr(families, "FAMILIES", (*families.FAMILIES, "exponential"))
    monkeypatch.setitem(
        sys.modules, f"{families.__name__}.exponential", SimpleNamespace(FAMILY=Exponential())
    )
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 2))
    y = rng.exponential(np.exp(0.5 + X @ [0.3, -0.2]))
    result = simulate(Spec(family="exponential", algorithm=algorithm), sites_of(X, y, [100, 150, 50]))
    pooled = sm.GLM(y, sm.add_constant(X), sm.families.Gamma(sm.families.links.Log())).fit(scale=1, tol=1e-12)
    assert_allclose(result.parameters, pooled.params, rtol=1e-5)
    assert_allclose(result.std_errors, pooled.bse, rtol=1e-5)
