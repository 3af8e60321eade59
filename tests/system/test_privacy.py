"""Record every byte that the orchestrator and the sites receive, and look in it for what must not leave."""

import math
from collections import Counter, defaultdict
from itertools import pairwise

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from faults import SHORT, Rig
from faults import rig as rig
from gradmesh.local.simulation import simulate
from gradmesh_agent import fixed, shares
from gradmesh_core.data.readers import read
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.objectives.supervised import square
from gradmesh_core.protocol.requests import Sum
from gradmesh_proto.v1 import link_pb2
from gradmesh_proto.v1.link_pb2 import Frame
from parties import Parties
from support import data

SITES, ROWS = ["a", "b", "c"], 80
LAX = ["lax-a", "lax-b", "lax-c"]  # the same rows, at sites that accept any graph
RNG = np.random.default_rng(5)
X = {name: RNG.normal(i, 1, (ROWS, 4)).round(3) for i, name in enumerate(SITES)}
Y = {name: RNG.integers(2, size=ROWS) for name in SITES}
NUMBER = X["b"][7, 0] = 3.14271828161803  # the markers are this, a rare level and each row's name
JOB = {"target": "y"}
GOSSIP = {"step": 0.5, "tol": 0, "iterations": 6}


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
        rig.add_all({f"lax-{name}": rig.folder / f"{name}.csv" for name in SITES}, "--no-masked-only")
        yield rig


@pytest.fixture(autouse=True)
def recording(rig):
    write(rig, map(table, SITES))
    rig.record("hub", *SITES, *LAX)


def heard(rig, name):
    return b"".join(message for _, message in rig.heard(name))


def readings(wire):
    """The bytes as doubles, and as fixed-point words of both widths, from every offset."""
    for width in (8, 16, 48):
        for offset in range(width):
            part = wire[offset : offset + (len(wire) - offset) // width * width]
            yield np.frombuffer(part) if width == 8 else fixed.decode(fixed.from_bytes(part, width // 8))


def frames(rig, name, kind):
    """Requests and responses have the same fields."""
    messages = (message for type_name, message in rig.heard(name) if type_name.startswith("Exchange"))
    return [f for f in (link_pb2.ExchangeRequest.FromString(m).frame for m in messages) if f.kind == kind]


def shares_heard(rig, name):
    """For each round of gossip in order, the share of each sender."""
    rounds = defaultdict(list)
    for frame in frames(rig, name, Frame.KIND_MIX):
        rounds[frame.epoch, frame.round].append(frame.payload)
    return [rounds[key] for key in sorted(rounds)]


def all_readings(rig, name):
    """Those of a party's bytes; and its shares of gossip, alone, summed by round, and differenced."""
    rounds = shares_heard(rig, name)
    alone = [shares.decode([share], limbs) for heard in rounds for share in heard for limbs in (1, 2)]
    summed = [shares.decode(heard, 2) for heard in rounds]
    changes = [later - earlier for earlier, later in pairwise(summed)]
    return [*readings(heard(rig, name)), *alone, *summed, *changes]


def holds(found, vector):
    """Whether any multiple of the vector is in one of these readings, to five digits."""
    with np.errstate(all="ignore"):
        for values in (values for values in found if len(values) >= len(vector)):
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
        assert not any(holds(readings(wire), vector) for vector in own)
    assert holds(readings(heard(rig, "hub")), result.parameters)


def gossip(rig, **options):
    """Run a job on the agents, and again in memory with their secrets, to learn what each site put in."""
    result = rig.run(SITES, JOB, GOSSIP, options)
    parties = Parties()
    parties.secrets = [rig.secret(name) for name in SITES]
    kept = parties.run({name: rig.folder / f"{name}.csv" for name in SITES}, **JOB | GOSSIP | options)
    np.testing.assert_allclose(result.parameters, kept.result.parameters, rtol=1e-9)
    return kept


@pytest.mark.parametrize("form", ["cta", "semi-atc", "atc"])
@pytest.mark.parametrize("algorithm", ["gt", "gt-dsgd"])
def test_gossip_shows_no_one_a_sites_gradient_or_iterate(rig, algorithm, form):
    """The first tracker is a gradient. An iterate that all sites have in common is no site's own."""
    kept = gossip(rig, algorithm=algorithm, form=form)
    own = [vector for mixed in kept.mixed if np.ptp(mixed, axis=0).max() > 1e-9 for vector in mixed]
    assert len(own) >= len(SITES) * GOSSIP["iterations"]
    assert holds(own, gradient("b", np.zeros(5))) == (algorithm == "gt")
    for party in ("hub", *SITES):
        found = all_readings(rig, party)
        assert not any(holds(found, vector) for vector in own)
    assert holds(all_readings(rig, "a"), kept.mixed[-1][1:].sum(axis=0))


@pytest.mark.parametrize("algorithm", ["gt", "gt-dsgd"])
def test_shares_add_up_to_the_weighted_sum_and_one_alone_is_noise(rig, algorithm):
    kept = gossip(rig, algorithm=algorithm, iterations=40)
    for i, name in enumerate(SITES):
        rounds = shares_heard(rig, name)
        assert {len(heard) for heard in rounds} == {2}
        weights = kept.W[i] * (np.arange(len(SITES)) != i)
        needed = np.concatenate([weights @ mixed for mixed in kept.mixed])
        decoded = np.concatenate([shares.decode(heard, 2) for heard in rounds])
        np.testing.assert_allclose(decoded, needed, rtol=0, atol=1e-13)

        # Each of a word's 116 bits is a fair coin, even where the value is zero.
        words = np.hstack([np.frombuffer(heard[0], "<u8").reshape(2, -1) for heard in rounds])
        bits = np.vstack(
            [words[limb] >> bit & 1 for limb, used in enumerate((64, 52)) for bit in range(used)]
        )
        assert np.abs(bits.mean(axis=1) - 0.5).max() < 7 * 0.5 / np.sqrt(bits.shape[1])


def test_the_same_search_finds_an_unmasked_sum_and_the_gradient_of_a_lone_sender(rig):
    centre, leaf = (gradient(name, np.zeros(5)) for name in ("a", "b"))
    for limbs in (2, 6):
        assert holds(readings(b"odd" + fixed.encode(leaf / 7, limbs)[0].tobytes()), leaf)
    rig.run(LAX, JOB, GOSSIP, algorithm="gt", topology="star")
    assert holds(all_readings(rig, "lax-b"), centre)
    assert not holds(all_readings(rig, "lax-a"), leaf) and not holds(all_readings(rig, "hub"), centre)


def assert_no_limb_repeats(payloads):
    limbs = np.frombuffer(b"".join(payloads), np.uint64)
    assert len(np.unique(limbs)) == len(limbs) > 500


def test_no_mask_is_used_again_after_a_rollback(rig):
    """Set-up is repeated with the same values, so a mask that came back would give the same words."""
    job = rig.caught("b", "checkpoint", 1, SITES, JOB, checkpoint_every=0)
    rig.restart("b")
    rig.wait(job)
    sums = {(f.epoch, f.round, f.payload) for name in SITES for f in frames(rig, name, Frame.KIND_SUM)}
    first = min(round for _, round, _ in sums)
    assert Counter(epoch for epoch, round, _ in sums if round == first) == {1: 2, 2: 2}
    assert_no_limb_repeats(payload for _, _, payload in sums)


def test_no_mask_of_gossip_is_used_again_after_a_rollback(rig):
    """The rounds since the checkpoint are repeated with the same values, and decode to the same sums."""
    job = rig.caught("b", "round", 4 * 17, SITES, JOB, SHORT, iterations=30)
    rig.restart("b")
    rig.wait(job)
    assert "all sites went back to iteration 10" in rig.events(job)
    sums = Counter(shares.decode(heard, 2).tobytes() for heard in shares_heard(rig, "a") if len(heard) == 2)
    assert list(sums.values()).count(2) >= 5
    assert_no_limb_repeats(share for name in SITES for heard in shares_heard(rig, name) for share in heard)


def test_a_large_model_takes_an_all_reduce_and_matches_the_simulator(rig):
    size = 30_001  # which three slices do not divide
    job = {"objective": "pl", "dimension": size, "algorithm": "gt", "step": 0.01, "tol": 0, "iterations": 4}
    result = rig.run(SITES, job)
    expected = simulate(rig.spec(job), dict.fromkeys(SITES))
    np.testing.assert_allclose(result.parameters, expected.parameters, rtol=1e-13)
    # From each of two senders: a masked third of x and y, and then the mean of another third.
    received = sum(len(frame.payload) for frame in frames(rig, "a", Frame.KIND_MIX))
    assert received == 4 * 2 * math.ceil(2 * size / 3) * (16 + 8)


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
