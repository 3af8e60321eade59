"""What fuzzing found, and a short seeded run of each target, which keeps the targets in working order."""

import json
import random
from contextlib import suppress

import pytest

from fuzz import formulas, graphs, packed, specs
from gradmesh import InputError
from gradmesh.inputs.expressions import condition
from gradmesh.inputs.options import job_spec
from gradmesh_core.expressions.tree import Call, Column, Label, from_plain, spelled, to_plain
from gradmesh_core.graphs import files
from gradmesh_proto.codec import unpack


@pytest.mark.parametrize(("target", "count"), [(formulas, 100), (graphs, 60), (packed, 300), (specs, 20)])
def test_a_seeded_run(target, count):
    rng = random.Random(0)
    seeds = target.seeds()
    accepted = 0
    for _ in range(count):
        with suppress(InputError):
            target.check(target.mutate(rng.choice(seeds), rng))
            accepted += 1
    assert 0 < accepted < count


@pytest.mark.parametrize(
    "text", ["a` == 1 or `b", " a", "", "AND", "x.isna", 'a"\\', "a\tb", "a\\tb", "a\x0c\nb"]
)
def test_any_name_or_label_is_spelled_as_the_text_that_gives_it(text):
    tree = Call("==", (Column(text), Label(text)))
    assert condition(spelled(tree)) == tree


@pytest.mark.parametrize(
    ("options", "fault"),
    [
        ({"where": "a\udc80 > 1"}, "character 2: this is not text"),
        ({"formula": "y ~ a\udc80"}, "character 6: this is not text"),
        ({"where": "`a``b` > 1"}, "one pair of backticks"),
        ({"topology": "a\0.txt"}, "NUL"),
        ({"topology": "a" * 5_000 + ".txt"}, "cannot read the graph"),
    ],
)
def test_odd_text_is_refused_in_a_short_line(options, fault):
    with pytest.raises(InputError, match=fault) as error:
        job_spec(options)
    assert len(str(error.value)) < 400


def test_a_label_with_half_a_character_can_be_stored():
    assert from_plain(to_plain(Label("\ud800"))) == Label("\ud800")


def test_a_deeply_nested_config_is_refused(tmp_path):
    (tmp_path / "job.toml").write_text("drop = " + "[" * 5_000 + "]" * 5_000)
    with pytest.raises(InputError, match="is not TOML"):
        job_spec({}, tmp_path / "job.toml")


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("a b\n" * 11, "over the limit"),
        ("a" * (3 << 20), "over the limit"),
        ("0 " * 3_000, "4,498,500 links"),
        ("a " + "-" * 100_000 + "b c", "one link a line"),  # on which a pattern took quadratic time
    ],
    ids=["lines", "line", "matrix", "dashes"],
)
def test_a_graph_past_a_limit_is_refused_before_it_is_parsed(tmp_path, monkeypatch, text, fault):
    monkeypatch.setattr(files, "MOST_LINES", 10)
    (tmp_path / "graph.txt").write_text(text)
    with pytest.raises(InputError, match=fault):
        files.read_graph(tmp_path / "graph.txt")


@pytest.mark.parametrize("value", [[{"array": 0}, {"array": 0}], {"array": -1}, {"other": []}])
def test_a_packed_value_names_each_array_once_and_only_our_tags(value):
    header = json.dumps([value, [["|u1", [1]]]]).encode()
    with pytest.raises(ValueError):
        unpack(len(header).to_bytes(4, "little") + header + b"\0")
