"""What users read: errors, tables, progress and findings. Time comes from clocks that the tests move."""

import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gradmesh.cli.doctor import NOTE, OK, certificate_finding
from gradmesh.errors import in_python
from gradmesh.present.progress import LINE_EVERY, Progress
from gradmesh.present.text import table
from gradmesh_core.errors import InputError, at_site
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.wording import option

DAY = 86_400


def test_python_gets_keywords_for_options_and_users_text_as_it_was():
    message = "column --step is constant; give " + option("drop") + " or " + option("intercept", off=True)
    with pytest.raises(InputError) as caught, in_python(), in_python(), at_site("york"):
        raise pickle.loads(pickle.dumps(InputError(message, "it is --seed")))
    assert str(caught.value) == (
        "site york: column --step is constant; give `drop` or `intercept=False` (it is --seed)"
    )


def test_a_table_shows_numbers_as_they_were_written():
    assert table([["007", "1.50"], ["1e3", "nan"], ["True", "1,000"]]).splitlines() == [
        "007    1.50",
        "1e3     nan",
        "True  1,000",
    ]


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.lists(st.text(st.characters(max_codepoint=0xFF)), min_size=2, max_size=2), min_size=1))
def test_a_table_has_a_line_for_each_row_and_no_control_character(rows):
    lines = table([["name", "value"], *rows]).split("\n")
    assert len(lines) == len(rows) + 1
    assert all(line.isprintable() for line in lines)


def test_progress_off_a_terminal_is_spaced_out_and_never_repeats(capsys):
    now = 0.0
    progress = Progress(Spec(), clock=lambda: now)
    for intervals, message in [(0.5, "early"), (1, "first"), (1.5, "soon"), (2, "first"), (2, "second")]:
        now = intervals * LINE_EVERY
        progress.show_check({}, message)
    assert capsys.readouterr().err.split() == ["first", "second"]


@pytest.mark.parametrize(("days", "kind"), [(30, OK), (29, NOTE)])
def test_doctor_advises_renewal_in_a_certificates_last_month(days, kind):
    found, words = certificate_finding("site york", expires=(100 + days) * DAY, now=100 * DAY)
    assert found == kind
    assert f"{days} days left" in words
    assert ("--renew" in words) == (kind == NOTE)
