"""The branches that only Windows takes, one at a time. tests/system/test_platforms.py runs whole commands."""

import argparse
import errno
import io
import sys
from pathlib import Path

import pytest

from gradmesh import InputError
from gradmesh.cli import parser, shell
from gradmesh_core import files
from gradmesh_proto.security.authority import file_for


@pytest.fixture
def windows(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")


@pytest.mark.usefixtures("windows")
def test_patterns_and_the_home_folder_are_expanded_in_paths_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("b[1].csv", "a[1].csv", "a1.csv"):
        (tmp_path / name).touch()
    args = argparse.Namespace(files=[Path("~/*[1].csv"), Path("none*")], out=Path("~/out"), where=["~/*"])
    shell.expand_paths(args)
    assert args.files == [tmp_path / "a[1].csv", tmp_path / "b[1].csv", Path("none*")]
    assert (args.out, args.where) == (tmp_path / "out", ["~/*"])


@pytest.mark.parametrize("name", ["C:york", "york?", "con", "NUL.x", "com1"])
@pytest.mark.usefixtures("windows")
def test_a_name_that_windows_gives_no_file_is_refused(name):
    with pytest.raises(InputError, match="cannot name a file on Windows"):
        file_for(Path("pki"), name, ".pem")
    assert file_for(Path("pki"), "cornwall", ".pem") == Path("pki/cornwall.pem")


@pytest.mark.parametrize(("refusals", "content"), [(3, b"new"), (1000, b"old")])
@pytest.mark.usefixtures("windows")
def test_a_file_in_use_is_replaced_once_it_is_free_or_else_kept(tmp_path, monkeypatch, refusals, content):
    path = tmp_path / "model.json"
    path.write_bytes(b"old")
    attempts = iter(range(refusals + 1))
    replace = Path.replace

    def replace_when_free(draft, target):
        if next(attempts) < refusals:
            raise PermissionError
        replace(draft, target)

    monkeypatch.setattr(Path, "replace", replace_when_free)
    monkeypatch.setattr(files.time, "sleep", lambda seconds: None)
    try:
        with files.atomic(path) as file:
            file.write(b"new")
    except InputError as error:
        assert content == b"old" and "open in another program" in str(error)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [content]


@pytest.mark.usefixtures("windows")
def test_a_closed_pipe_is_told_from_a_bad_file_name(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.RawIOBase())
    assert shell.is_closed_pipe(OSError(errno.EINVAL, "Invalid argument"))
    assert not shell.is_closed_pipe(OSError(errno.EINVAL, "Invalid argument", "a?.csv"))


@pytest.mark.usefixtures("windows")
def test_a_command_to_paste_is_quoted_for_windows():
    command = shell.append_command("york.crt", Path(r"C:\my keys\york.pem"))
    assert command == r'cmd /c copy /b "C:\my keys\york.pem" + york.crt "C:\my keys\york.pem"'


def test_a_drive_letter_is_not_hidden_as_a_url():
    with pytest.raises(InputError, match=r"arguments: C:/data/a\.csv \(a URL\)"):
        parser().parse_args(["demo", "C:/data/a.csv", "postgresql://me:secret@db/ward"])
