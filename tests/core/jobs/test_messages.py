"""Errors carry a job option's name as data, so that each interface can spell it in its own way."""

import ast
import pickle
import re

import pytest

from gradmesh_core.errors import InputError, at_site
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.wording import Option, option
from support import ROOT

FLAG = re.compile("|".join(rf"{Option(item.name)}(?![\w-])" for item in Spec.options()))


def test_no_error_in_the_core_spells_a_job_option():
    spelled = [
        f"{path.name}:{text.lineno}"
        for path in (ROOT / "core").rglob("*.py")
        for statement in ast.walk(ast.parse(path.read_text()))
        if isinstance(statement, ast.Raise)
        for text in ast.walk(statement)
        if isinstance(text, ast.Constant) and FLAG.search(str(text.value))
    ]
    assert spelled == []


def test_the_options_outlive_a_prefix_and_a_pickle_and_a_users_text_is_never_one():
    with pytest.raises(InputError) as caught, at_site("a"):
        raise InputError("column --step holds text; name it in " + option("drop"))
    message = pickle.loads(pickle.dumps(caught.value)).message
    assert (
        message.spelled(lambda found: found.name.upper())
        == "site a: column --step holds text; name it in DROP"
    )
