"""What both ends of the wire must agree on: an error's parts, and the ring of mask partners."""

import random

import pytest

from gradmesh_core.graphs.mesh import ring_partners as partners
from gradmesh_core.wording import Message, option
from gradmesh_proto.service import pack_message, unpack_message


def test_options_cross_the_wire_as_data():
    sent = "column '--l1'\n: give " + option("min_count") + " or " + option("intercept", off=True)
    got = unpack_message(str(sent), pack_message(sent))
    assert got == "column '--l1' : give --min-count or --no-intercept"
    assert got.spelled(lambda found: found.name) == "column '--l1' : give min_count or intercept"


def test_a_message_that_names_no_option_has_no_parts():
    assert pack_message(Message("plain ", "text")) == pack_message("plain text") == ""


@pytest.mark.parametrize(
    "parts",
    [
        "",
        "{",
        "7",
        "[" * 5000,
        '[["l1"]]',
        '["give ", ["l1", 0]]',
        '["give ", ["l2", false]]',
        '["take ", ["l1", false]]',
        '["give ", ["l1", false]' + ', ""' * 10_000 + "]",
    ],
    ids=lambda parts: parts[:24],
)
def test_parts_that_are_malformed_or_spell_other_text_are_ignored(parts):
    assert unpack_message("give --l1", parts).parts == ("give --l1",)


def test_a_received_message_is_one_short_line():
    sent = option("l1") + "\x1b[2J" * 1000
    got = unpack_message(str(sent), pack_message(sent))
    assert len(got) == 1000 and got.isprintable()


@pytest.mark.parametrize("count", range(1, 9))
def test_mask_partners_are_mutual_in_any_order_of_names(count):
    names = [f"site-{i}" for i in range(count)]
    for name in names:
        found = partners(random.Random(count).sample(names, count), name)
        assert len(found) == min(2, count - 1)
        assert all(name in partners(names, other) for other in found)
