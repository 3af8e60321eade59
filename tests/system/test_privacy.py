"""Record every byte that the orchestrator and the sites receive, and look in it for what must not leave."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from faults import Rig
from faults import rig as rig
from gradmesh.local.simulation import simulate
from gradmesh_agent import fixed
from gradmesh_core.data.readers import read
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.objectives.supervised import square
from gradmesh_core.protocol.requests import Sum
from gradmesh_proto.v1 import link_pb2
from support import data

SITES, ROWS = ["a", "b", "c"], 80
RNG = np.random.default_rng(5)
X = {name: RNG.normal(i, 1, (ROWS, 4)).round(3) for i, name in enumerate(SITES)}
Y = {name: RNG.integers(2, size=ROWS) for name in SITES}
NUMBER = X["b"][7, 0] = 3.14271828161803  # the markers are this, a rare level and each row's name
JOB = {"target": "y"}


def table(name):
    wards = ["MARKER-ward"] * 4 + ["general"] * (ROWS - 4) if name == "b" else ["general"] * ROWS
    cells = zip(X[name].tolist(), wards, Y[name], strict=True)
    lines = (f"MARKER-{name}{i},{','.join(map(str, x))},{ward},{y}\n" for i, (x, ward, y) in enumerate(cells))
    return "patient,x1,x2,x3,x4,ward,y\n" + "".join(lines)


def write(rig, tables):
    for name, text in zip(SITES, tables, strict=True):
        (rig.folder / f"{name}.csv").write_text(text)


@pytest.fixture(scope="module")
def shared_rig(tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("privacy")) as rig:
        write(rig, map(table, SITES))
        rig.add_all({name: rig.folder / f"{name}.csv" for name in SITES})
        yield rig


@pytest.fixture(autouse=True)
def recording(rig):
    write(rig, map(table, SITES))
    rig.record("hub", *SITES)


def heard(rig, name):
    return b"".join(message for _, message in rig.heard(name))


def readings(wire):
    """The bytes as doubles, and as fixed-point words of both widths, from every offset."""
    for width in (8, 16, 48):
        for offset in range(width):
            part = wire[offset : offset + (len(wire) - offset) // width * width]
            yield np.frombuffer(part) if width == 8 else fixed.decode(fixed.from_bytes(part, width // 8))


def holds(wire, vector):
    """Whether any multiple of the vector is there, to five digits."""
    with np.errstate(all="ignore"):
        for values in (values for values in readings(wire) if len(values) >= len(vector)):
            ratios = sliding_window_view(values, len(vector)) / vector
            if (np.ptp(ratios, axis=1) < 1e-5 * np.abs(ratios[:, 0])).any():
                return True
    return False


def gradient(name, coefficients):
    """A site's own, in the standardised columns."""
    pooled = np.vstack(list(X.values()))
    residuals = 1 / (1 + np.exp(-coefficients[0] - X[name] @ coefficients[1:])) - Y[name]
    return np.column_stack([np.ones(ROWS), (X[name] - pooled.mean(0)) / pooled.std(0)]).T @ residuals


def test_a_default_fit_shows_no_one_a_marker_or_a_sites_own_sums(rig):
    result = rig.run(SITES, JOB)
    own = [gradient(name, at) for name in SITES for at in (np.zeros(5), result.parameters)]
    own += [X[name].sum(axis=0) for name in SITES] + [X["b"][7]]
    for party in ("hub", *SITES):
        wire = heard(rig, party)
        assert b"x4" in wire and b"marker" not in wire.lower() and b"3.142718" not in wire
        assert not any((values == NUMBER).any() for values in readings(wire))
        assert not any(holds(wire, vector) for vector in own)
    assert holds(heard(rig, "hub"), result.parameters)


def test_the_same_search_finds_an_unmasked_sum_and_the_gradient_that_gossip_shows(rig):
    own = gradient("b", np.zeros(5))
    assert all(holds(b"odd" + fixed.encode(own / 7, limbs)[0].tobytes(), own) for limbs in (2, 6))
    rig.run(SITES, JOB, algorithm="gt", tol=0, iterations=3)
    assert holds(heard(rig, "a"), own) and not holds(heard(rig, "hub"), own)


def test_no_mask_is_used_again_after_a_rollback(rig):
    """Set-up is repeated with the same values, so a mask that came back would give the same words."""
    job = rig.caught("b", "checkpoint", 1, SITES, JOB, checkpoint_every=0)
    rig.restart("b")
    rig.wait(job)
    links = (message for name in SITES for message in rig.heard(name) if message[0].startswith("Exchange"))
    frames = [link_pb2.ExchangeRequest.FromString(message).frame for _, message in links]
    shares = {(f.epoch, f.round, f.payload) for f in frames if f.kind == link_pb2.Frame.KIND_SUM}
    assert {(1, 2), (2, 2)} <= {share[:2] for share in shares}
    assert sum(share[:2] == (2, 2) for share in shares) == 2
    limbs = np.frombuffer(b"".join(share[2] for share in shares), np.uint64)
    assert len(np.unique(limbs)) == len(limbs) > 500


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (str(NUMBER), "SECRET"),
        (str(NUMBER), "SECRET,extra"),
        (str(NUMBER), '"SECRET'),
        (",0\n", ",SECRET\n"),
        ("patient,x1", "SECRET,SECRET"),
    ],
)
def test_row_21_a_bad_cell_shows_only_in_its_own_sites_log(rig, old, new):
    (rig.folder / "b.csv").write_text(table("b").replace(old, new, 1))
    error = rig.failure(rig.submit(SITES, JOB))
    said = str(error) + str(rig.connection.diagnose()) + str(rig.status())
    assert error.exit_code == 2 and str(error).startswith("site b: ") and "SECRET" not in said
    for party in ("hub", "a", "c"):
        assert b"SECRET" not in heard(rig, party) and "SECRET" not in rig.log(party)
    assert "SECRET" in rig.log("b")


def adult():
    """Three sites' files, one of which has the only person born in the Netherlands; and her numbers."""
    rows = (data("adult") / "adult.data").read_text().splitlines(keepends=True)[17_000:20_000]
    (her,) = (row.split(", ") for row in rows if "Holand-Netherlands" in row)
    return ["".join(rows[i::3]) for i in range(3)], {
        j: float(her[int(j) - 1]) for j in ("1", "3", "12", "13")
    }


@pytest.mark.parametrize("min_count", [1, 5])
def test_adults_one_dutch_row_can_be_read_from_the_totals_only_with_the_rule_off(rig, monkeypatch, min_count):
    """The first total Hessian is the design's second moments, so each indicator gives its rows' mean."""
    tables, her = adult()
    write(rig, tables)
    totals, answer = [], Sum.answer
    monkeypatch.setattr(Sum, "answer", lambda *given: totals.extend(given[1]) or answer(*given))
    files = {name: rig.folder / f"{name}.csv" for name in SITES}
    encoding = simulate(Spec(target="15", min_count=min_count), dict(files)).model.encoding
    design = np.vstack([chunk for file in files.values() for _, chunk in encoding.dense_chunks(read(file))])
    names, p = encoding.names(), design.shape[1]

    hessian = square(next(total for total in totals if np.size(total) == p * (p + 1) // 2))
    mean, deviation = design.mean(axis=0), design.std(axis=0)  # which set-up gives every site
    moments = hessian / hessian[0, 0] * np.outer(deviation, deviation) + np.outer(mean, mean)
    indicators = [j for j, name in enumerate(names) if "=" in name]
    means = moments[np.ix_(indicators, list(map(names.index, her)))] / mean[indicators, None]
    assert np.isclose(means, list(her.values()), atol=0.01).all(axis=1).any() == (min_count == 1)
    assert round(mean[indicators].min() * len(design)) >= min_count

    if min_count == 5:  # standing sites do just that, though the job turns the rule off
        assert rig.run(SITES, target="15", min_count=1).model.encoding.names() == names
        assert not any(b"Holand" in heard(rig, party) for party in ("hub", *SITES))
