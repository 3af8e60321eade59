"""Fixed point against Python's integers and fractions, and what the masks hide."""

import itertools
import math
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gradmesh_agent import fixed
from gradmesh_agent.masks import Masker
from gradmesh_core import limits
from gradmesh_core.errors import NetworkError
from gradmesh_core.graphs.mesh import ring_partners as partners
from gradmesh_proto.security.authority import Authority
from gradmesh_proto.security.identity import Identity

quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)
widths = pytest.mark.parametrize("limbs", [2, 6])
NOBODY = frozenset()


def integers(words):
    return [int.from_bytes(word.tobytes(), "little", signed=True) for word in words]


def largest(limbs):
    return math.nextafter(2.0 ** (32 * limbs - 1) / limits.AGENTS, 0)


def floats(limbs):
    """Every magnitude from far under the step up to the limit."""
    top = math.frexp(largest(limbs))[1]
    fractions = st.floats(-1, 1, exclude_min=True, exclude_max=True)
    return st.builds(math.ldexp, fractions, st.integers(-32 * limbs - 60, top))


def word_arrays(limbs):
    """Words whose limbs are often all zeros or all ones, so that carries run far."""
    limb = st.sampled_from([0, 1, 2**63, 2**64 - 1]) | st.integers(0, 2**64 - 1)
    return st.lists(limb, min_size=3 * limbs, max_size=3 * limbs).map(
        lambda flat: np.array(flat, fixed.LIMB).reshape(3, limbs)
    )


@widths
@quick
@given(data=st.data())
def test_encoding_rounds_to_the_nearest_step_and_decodes_exactly(limbs, data):
    values = data.draw(st.lists(floats(limbs), max_size=5))
    words, ok = fixed.encode(np.array(values), limbs)
    expected = [round(Fraction(value) * 2 ** (32 * limbs)) for value in values]
    assert ok
    assert integers(words) == expected
    assert list(fixed.decode(words)) == [Fraction(n, 2 ** (32 * limbs)) for n in expected]


@widths
@quick
@given(data=st.data())
def test_arithmetic_is_that_of_integers(limbs, data):
    a, b = data.draw(word_arrays(limbs)), data.draw(word_arrays(limbs))
    for operation, sign in ((fixed.add, 1), (fixed.subtract, -1)):
        total = a.copy()
        operation(total, b)
        for got, x, y in zip(integers(total), integers(a), integers(b), strict=True):
            assert (got - x - sign * y) % 2 ** (64 * limbs) == 0
    for value, n in zip(fixed.decode(a), integers(a), strict=True):
        assert abs(Fraction(value) - Fraction(n, 2 ** (32 * limbs))) <= 1.5 * math.ulp(value)


@widths
def test_a_whole_federation_at_the_limit_does_not_overflow(limbs):
    values = np.array([largest(limbs), -largest(limbs)])
    words, ok = fixed.encode(values, limbs)
    total = np.zeros_like(words)
    for _ in range(limits.AGENTS):
        fixed.add(total, words)
    assert ok
    assert list(fixed.decode(total)) == list(limits.AGENTS * values)


@widths
def test_what_cannot_be_summed_is_flagged_and_leaves_nothing_behind(limbs):
    for bad in (np.nan, np.inf, -np.inf, 1e308, -math.nextafter(largest(limbs), np.inf)):
        words, ok = fixed.encode(np.append(np.ones(20_000), bad), limbs)
        assert not ok
        assert words.shape == (20_001, limbs)
        assert not words.any()


def test_words_cross_the_wire_with_no_copy():
    words, _ = fixed.encode(np.array([1.5, -2, 3], np.float32)[::-1], 2)
    wire = bytearray(memoryview(words))
    assert wire[:16] == (3 << 64).to_bytes(16, "little")
    received = fixed.from_bytes(wire, 2)
    assert list(fixed.decode(received)) == [3, -2, 1.5]
    assert np.shares_memory(received, np.frombuffer(wire, np.uint8))
    assert fixed.from_bytes(b"", 2).shape == (0, 2)
    for length in (7, 8, 40):
        with pytest.raises(ValueError, match="size"):
            fixed.from_bytes(bytes(length), 2)
    with pytest.raises(ValueError, match="do not match"):
        fixed.add(words, received[:1])


@pytest.fixture
def member():
    authority = Authority.create()
    return lambda name, role="agent": Identity.parse(authority.issue(name, role, 1, renew=True), role)


def agreed(member, names):
    """Each site's masker, once the offers have gone round."""
    maskers = {name: Masker(member(name), "job", 1, list(names)) for name in names}
    for name, masker in maskers.items():
        masker.accept([maskers[other].offer for other in reversed(partners(list(names), name))], NOBODY)
    return maskers


def test_partners_are_neighbours_in_name_order():
    assert partners(["a"], "a") == []
    assert partners(["b", "a"], "a") == ["b"]
    assert partners(list("dbeac"), "c") == ["b", "d"]
    assert partners(list("dbeac"), "e") == ["a", "d"]


@widths
@pytest.mark.parametrize("names", ["a", "ba", "cab", "déb<aZc"])
def test_masks_cancel_in_the_total(member, names, limbs):
    maskers = agreed(member, names)
    rng = np.random.default_rng(0)
    for size in (15, 0, 9_001, 1):
        values = rng.integers(-(2**40), 2**40, (len(names), size)) / 2**20  # their float sum is exact
        total = np.zeros((size, limbs), fixed.LIMB)
        for masker, own in zip(maskers.values(), values, strict=True):
            words, _ = fixed.encode(own, limbs)
            masker.mask(words)
            assert len(names) == 1 or not (fixed.decode(words) == own).any()
            fixed.add(total, words)
        assert np.array_equal(fixed.decode(total), values.sum(axis=0))


def test_no_mask_repeats_within_a_sum_or_between_sums_or_after_a_restart(member):
    masks = np.zeros((2, 3, 20_000, 2), fixed.LIMB)
    for run in masks:
        masker = agreed(member, "abc")["a"]  # the same job and epoch
        for words in run:
            masker.mask(words)
    assert len(np.unique(masks)) == masks.size
    assert np.unpackbits(masks.view(np.uint8)).mean() == pytest.approx(0.5, abs=2e-3)


@pytest.mark.parametrize("names", ["abc", "abcd", "abcde"])
def test_no_single_party_unmasks_a_site_or_any_group_short_of_all_the_others(member, names):
    maskers = agreed(member, names)
    plain = {name: fixed.encode(np.array([ord(name) / 7]), 2)[0] for name in names}
    sent = {name: words.copy() for name, words in plain.items()}
    for name in names:
        maskers[name].mask(sent[name])

    def unmasks(spies, group):
        """Whether the group's total comes out, with each stream that the spies hold added, taken or left."""
        streams = {}
        for spy in spies:
            for other, stream in maskers[spy]._streams.items():
                stream.reset_nonce((1).to_bytes(8, "big") + bytes(8))
                streams[frozenset((spy, other))] = int.from_bytes(stream.update(bytes(16)), "little")
        mask = sum(integers(sent[name])[0] - integers(plain[name])[0] for name in group)
        return any(
            (mask + sum(sign * key for sign, key in zip(signs, streams.values(), strict=True))) % 2**128 == 0
            for signs in itertools.product((-1, 0, 1), repeat=len(streams))
        )

    for spies in ["", *names]:  # the orchestrator holds no stream
        others = [name for name in names if name not in spies]
        for size in range(1, len(others)):
            assert not any(unmasks(spies, group) for group in itertools.combinations(others, size))
        assert unmasks(spies, others)
    assert unmasks("ac", "b")  # the stated limit: both partners together


def test_only_the_partners_own_offers_for_this_epoch_are_accepted(member):
    names = list("abcd")
    a, b, c, d = map(member, names)
    stranger = Identity.parse(Authority.create().issue("b", "agent", 1), "agent")

    def offer(identity, job="job", epoch=1, names=names):
        return Masker(identity, job, epoch, names).offer

    degenerate = bytes(32)
    terms = Masker(b, "job", 1, names)._terms
    for offers, revoked, message in [
        ([], NOBODY, "no mask key from b"),
        ([offer(b), offer(b)], NOBODY, "b offered a two"),
        ([offer(b), offer(c)], NOBODY, "c is not its partner"),
        ([offer(a)], NOBODY, "a is not its partner"),
        ([offer(b)], {b.serial}, "b has a revoked"),
        ([offer(stranger)], NOBODY, "of b is from another authority"),
        ([offer(b, job="other")], NOBODY, "signature of b"),
        ([offer(b, epoch=0)], NOBODY, "signature of b"),
        ([offer(b, names=["a", "b"])], NOBODY, "signature of b"),
        ([(offer(c)[0], *offer(b)[1:])], NOBODY, "signature of b"),
        ([(b"", b"", b"")], NOBODY, "a refused a mask key"),
        ([(degenerate, b.certificate, b.sign(terms + degenerate))], NOBODY, "b offered a an unusable"),
    ]:
        masker = Masker(a, "job", 1, names)
        with pytest.raises(NetworkError, match=message):
            masker.accept([offer(d), *offers], revoked)
        with pytest.raises(RuntimeError, match="nothing can be masked"):
            masker.mask(np.zeros((1, 2), fixed.LIMB))


def test_an_orchestrator_cannot_pose_as_a_partner(member):
    posing = Masker(member("hub", "orchestrator"), "job", 1, ["a", "hub"])
    with pytest.raises(NetworkError, match="hub has the role orchestrator"):
        Masker(member("a"), "job", 1, ["a", "hub"]).accept([posing.offer], NOBODY)


def test_keys_are_accepted_once_and_names_are_distinct(member):
    maskers = agreed(member, "ab")
    with pytest.raises(NetworkError, match="twice"):
        maskers["a"].accept([maskers["b"].offer], NOBODY)
    for names in (["a", "a", "b"], ["b", "c"]):
        with pytest.raises(NetworkError, match="each site once"):
            Masker(member("a"), "job", 1, names)


def test_large_arrays_need_no_large_temporaries(member):
    masker = agreed(member, "abc")["a"]
    values = np.random.default_rng(0).normal(size=1_000_000)
    tracemalloc.start()
    words, _ = fixed.encode(values, 2)
    masker.mask(words)
    decoded = fixed.decode(words)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < words.nbytes + decoded.nbytes + 2_000_000
