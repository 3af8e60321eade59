"""A result's file opens as it was saved, or is refused in one line."""

import json
import random

import pytest
from numpy.testing import assert_array_equal

import gradmesh
from fuzz import samples, stored
from fuzz.edits import ABSENT, edited, places
from gradmesh import InputError
from gradmesh.cli import main
from support import ROOT

STORED = sorted((ROOT / "tests/stored").glob("*.json"))
WRONG = (None, "x", -1, [], ABSENT)
OLDER_MODELS = [path for path in STORED if path.name.startswith(("model-1", "model-2"))]


def load(folder, document):
    (folder / "edited.json").write_text(json.dumps(document))
    return gradmesh.load(folder / "edited.json")


def edits(document, values, count):
    """Each field with each of these values, or a sample of those. A list's first item stands for all."""
    every = [(place, new) for place, old in places(document, most=1) for new in values(old) if new != old]
    chosen = every if count is None else random.Random(0).sample(every, count)
    return (edited(document, place, new) for place, new in chosen)


def some_or_all(count):
    return pytest.mark.parametrize("count", [count, pytest.param(None, marks=pytest.mark.soak)])


def slightly_wrong(old):
    return [old * (1 + 1e-12) + 1e-12 if type(old) in (int, float) else "x", None, ABSENT]


@some_or_all(40)
@pytest.mark.parametrize("kind", samples.KINDS)
def test_an_edit_of_any_field_is_refused(tmp_path, kind, count):
    document = json.loads(samples.result(kind).to_file())
    assert load(tmp_path, document).summary() == samples.result(kind).summary()
    for changed in edits(document, slightly_wrong, count):
        with pytest.raises(InputError, match=r"edited\.json .*(damaged|upgrade)"):
            load(tmp_path, changed)


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.stem)
def test_a_file_of_every_version_opens_and_saves_whole(tmp_path, path):
    result = gradmesh.load(path)
    result.save(tmp_path / "again.json")
    assert gradmesh.load(tmp_path / "again.json").to_json() == result.to_json()
    if "coefficients" in (document := json.loads(path.read_text())):
        assert result.parameters.tolist() == document["record"]["model"]["parameters"]


def test_a_json_tool_may_lay_a_file_out_anew(tmp_path):
    result = samples.result("logistic")
    document = json.loads(
        result.to_file(), parse_float=lambda text: int(x) if (x := float(text)) % 1 == 0 else x
    )
    (tmp_path / "model.json").write_text(
        json.dumps(document, indent=2, sort_keys=True), "utf-16", newline="\r\n"
    )
    assert_array_equal(
        gradmesh.load(tmp_path / "model.json").predict(samples.rows()), result.predict(samples.rows())
    )


def test_an_older_version_number_does_not_turn_the_checksum_off(tmp_path):
    document = json.loads(samples.result("network").to_file())
    with pytest.raises(InputError, match="edited or damaged"):
        load(tmp_path, document | {"version": 2})


@pytest.mark.parametrize(
    ("place", "value"),
    [
        (("coefficients", "ward=b"), 2.2),
        (("family",), "x"),
        (("record", "model", "parameters", 1), 2.2),
        (("record", "model", "parameters", 1), None),
        (("record", "model", "encoding", "family"), "poisson"),
        (("record", "model", "encoding", "features", 0, "levels"), ["a"]),
        (("record", "std_errors", 0), 0.5),
        (("labels",), ["Yes", "No"]),
    ],
)
def test_a_file_with_no_checksum_must_agree_with_itself(tmp_path, place, value):
    document = json.loads((ROOT / "tests/stored/model-2.json").read_text())
    with pytest.raises(InputError, match="damaged"):
        load(tmp_path, edited(document, place, value))


@some_or_all(80)
@pytest.mark.parametrize("path", OLDER_MODELS, ids=lambda path: path.stem)
def test_no_edit_of_an_older_file_gives_a_traceback(tmp_path, path, count):
    refused = 0
    for changed in edits(json.loads(path.read_text()), lambda old: WRONG, count):
        try:
            load(tmp_path, changed).summary()
        except InputError:
            refused += 1
    assert refused > 40


@some_or_all(12)
@pytest.mark.parametrize("kind", samples.KINDS)
def test_a_file_with_a_true_checksum_is_not_trusted_either(monkeypatch, kind, count):
    monkeypatch.setattr(stored, "is_sampled", lambda data: False)
    refused = 0
    for changed in edits(stored.stored(kind), lambda old: WRONG, count):
        try:
            stored.check(json.dumps(changed).encode())
        except InputError:
            refused += 1
    assert refused


def test_a_factor_with_no_levels_is_refused():
    place = ("record", "model", "encoding", "derivation", "terms", 0, "codings", 0, "feature", "levels")
    with pytest.raises(InputError, match="damaged"):
        stored.check(json.dumps(edited(stored.stored("cox"), place, [])).encode())


def test_the_minimum_of_an_objective_has_no_errors():
    with pytest.raises(InputError, match="damaged"):
        stored.check(json.dumps(edited(stored.stored("objective"), ("record", "std_errors"), [])).encode())


@pytest.mark.parametrize("depth", [500, 100_000])
@pytest.mark.parametrize(
    "command",
    [
        "predict MODEL rows.csv",
        "compare MODEL MODEL",
        "report MODEL --out a.html",
        "simulate rows.csv --init MODEL",
    ],
)
def test_a_deeply_nested_file_ends_each_command_with_exit_2(tmp_path, monkeypatch, capsys, depth, command):
    monkeypatch.chdir(tmp_path)
    samples.rows().to_csv("rows.csv", index=False)
    text = (ROOT / "tests/stored/model-2.json").read_text()
    (tmp_path / "MODEL").write_text(text.replace('"drop": []', '"drop": ' + "[" * depth + "]" * depth))
    with pytest.raises(SystemExit) as ended:
        main(command.split())
    assert ended.value.code == 2
    assert capsys.readouterr().err.endswith("or it is damaged\n")
