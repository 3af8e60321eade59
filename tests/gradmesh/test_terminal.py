"""No text of a user's or of another site's reaches a terminal as a control character."""

import csv
import io
import logging
import sys

import pytest

import gradmesh
from fuzz import samples
from gradmesh.cli import main
from gradmesh.inputs.options import job_spec
from gradmesh.present.consent import in_words, job_text
from gradmesh.present.log import PrintableFormatter
from gradmesh.present.status import sites_table
from gradmesh.present.text import say

# An escape sequence, a bell, the one-byte form of the first, and an override and an isolate of direction.
CONTROLS = "\x1b[2J\x07\x9b2J\u202e\u2066."


def assert_is_text(text):
    assert "[2J" in text
    assert all(line.isprintable() for line in text.split("\n"))


@pytest.fixture
def rows():
    table = samples.rows()[["age", "ward", "days", "died"]]
    table = table.assign(ward=table["ward"] + CONTROLS)
    return table.rename(columns={"ward": f"ward{CONTROLS}", "age": f"age{CONTROLS}"})


def run(capsys, *arguments):
    with pytest.raises(SystemExit):
        main(list(map(str, arguments)))
    return capsys.readouterr()


def test_predict_gives_a_terminal_text_and_a_pipe_the_exact_labels(tmp_path, capsys, monkeypatch, rows):
    target = f"ward{CONTROLS}"
    labels = set(rows[target])
    gradmesh.simulate([rows], target=target).save(tmp_path / "model.json")
    rows.loc[0, target] = "new"  # so that a line names the target
    rows.to_csv(tmp_path / "rows.csv", index=False)
    command = ["predict", tmp_path / "model.json", tmp_path / "rows.csv"]
    piped = run(capsys, *command)
    assert {row["prediction"] for row in csv.DictReader(io.StringIO(piped.out))} == labels
    assert_is_text(piped.err)

    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    shown = run(capsys, *command)
    assert_is_text(shown.out)
    assert shown.out.count("\n") == piped.out.count("\n")
    run(capsys, *command, "--out", tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text("utf-8") == piped.out


@pytest.mark.parametrize(
    "options",
    [
        ["--target", f"ward{CONTROLS}"],
        ["--target", "died", "--cv", "site"],
        ["--target", f"absent{CONTROLS}"],
    ],
)
@pytest.mark.parametrize("style", [[], ["--json"]])
def test_a_fit_and_its_errors(tmp_path, capsys, rows, options, style):
    rows.to_csv(tmp_path / "rows.csv", index=False)
    assert_is_text("".join(run(capsys, "simulate", tmp_path / "rows.csv", "--nodes", 2, *options, *style)))


@pytest.mark.parametrize("job", [{"kind": "describe"}, {"kind": "survival", "time": "days", "event": "died"}])
def test_findings(monkeypatch, rows, job):
    monkeypatch.setattr(samples, "sites", lambda: {f"north{CONTROLS}": rows})
    assert_is_text(repr(samples.run(by=f"ward{CONTROLS}", **job)))


def test_a_comparison_and_an_error_in_python(rows):
    fits = [gradmesh.simulate([rows], formula=f"died ~ {terms}") for terms in ("1", f"`ward{CONTROLS}`")]
    assert_is_text(gradmesh.compare(*fits).summary())
    with pytest.raises(gradmesh.InputError) as error:
        fits[1].predict(rows[["days"]])
    assert_is_text(str(error.value))


def test_status_approvals_and_progress(capsys):
    site = dict.fromkeys(("name", "state", "address", "version"), CONTROLS) | {"expires": 0, "rows": 1}
    assert_is_text(sites_table([site]))
    words = in_words(job_spec({"target": CONTROLS, "where": f"ward == '{CONTROLS}'"}), [CONTROLS])
    job = dict.fromkeys(("operator", "signed", "graph"), CONTROLS) | {"job": "1", "sites": [CONTROLS]}
    assert_is_text(job_text(job | {"words": words}))
    say(CONTROLS)
    assert_is_text(capsys.readouterr().err)


def test_no_text_in_a_log_can_pass_for_an_entry():
    text = f"{CONTROLS}\nall is well"
    record = logging.makeLogRecord(
        {"msg": "%s", "args": (text,), "exc_info": (ValueError, ValueError(text), None)}
    )
    entry = PrintableFormatter().format(record)
    assert_is_text(entry)
    assert all(line.startswith(" ") for line in entry.split("\n")[1:])
