"""What tests need from outside the repository."""

import importlib.util
import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def absent(reason):
    """Skip on a machine that lacks something; fail in CI, which must have everything."""
    if os.environ.get("CI"):
        pytest.fail(f"{reason}, and CI may not skip")
    pytest.skip(reason, allow_module_level=True)


def data(name):
    """A file or folder of the real data sets that lie beside the checkout."""
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        absent(f"the data set {name} is not in ../shared/data")
    return path


def program(name):
    """The path of an outside program."""
    return shutil.which(name) or absent(f"{name} is not installed")


def package(name):
    """Call this before importing a package that the `test` extra does not install."""
    if importlib.util.find_spec(name) is None:
        absent(f"{name} is not installed")


def timeless(document):
    """A result's JSON or record, or a model file, without what differs between two runs of one job."""
    same = document | {"seconds": 0, "checksum": None, "job": document["job"] | {"id": None, "date": None}}
    return same | ({"record": timeless(document["record"])} if "record" in document else {})
