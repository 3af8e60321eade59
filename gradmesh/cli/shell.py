"""What differs between the shells that run the command: encodings, patterns, quoting and pipes."""

import argparse
import codecs
import errno
import glob
import io
import os
import re
import shlex
import sys
from pathlib import Path

# Our own symbols, for an encoding that lacks them.
SPELLINGS = {
    "α": "alpha", "λ": "lambda", "μ": "mu", "χ": "chi", "Σ": "sum", "∇": "grad ", "√": "sqrt ", "‖": "||",
    "²": "^2", "₁": "_1", "−": "-", "×": "x", "·": "*", "≤": "<=", "≥": ">=", "…": "...",
}  # fmt: skip


def write_any_text() -> None:
    """From now on, a character that the output's encoding lacks is spelled out, or else escaped."""
    codecs.register_error("gradmesh.spell", _spell)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="gradmesh.spell")


def _spell(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    character = error.object[error.start]
    return SPELLINGS.get(character, ascii(character)[1:-1]), error.start + 1


def write_data(text: str) -> None:
    """Print what a program will read: in UTF-8 and with its own line ends, whatever the locale."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors=sys.stdout.errors, newline="\n")
    sys.stdout.write(text)


def is_closed_pipe(error: OSError) -> bool:
    if sys.platform == "win32" and error.errno == errno.EINVAL:
        return error.filename is None and not sys.stdout.seekable()
    return isinstance(error, BrokenPipeError)


def expand_paths(args: argparse.Namespace) -> None:
    """Windows' shells leave `~` and `*.csv` to the program. Only paths are expanded, and never a formula."""
    if sys.platform == "win32":
        for name, value in vars(args).items():
            if isinstance(value, Path):
                setattr(args, name, Path(os.path.expanduser(value)))
            elif isinstance(value, list) and all(isinstance(item, Path) for item in value):
                setattr(args, name, [match for pattern in value for match in _matches(pattern)])


def _matches(pattern: Path) -> list[Path]:
    """In the order of their names, which is that of the sites. Brackets are plain characters, as in cmd."""
    text = os.path.expanduser(pattern)
    return [Path(name) for name in sorted(glob.glob(text.replace("[", "[[]"))) or [text]]


def quoted(path: str | Path) -> str:
    """For a command that the user will paste."""
    if sys.platform == "win32":
        return str(path) if re.fullmatch(r"[\w.:\\-]+", str(path)) else f'"{path}"'
    return shlex.quote(str(path))


def append_command(source: str | Path, target: Path) -> str:
    if sys.platform == "win32":  # Windows PowerShell's own >> would append UTF-16
        return f"cmd /c copy /b {quoted(target)} + {quoted(source)} {quoted(target)}"
    return f"cat {quoted(source)} >> {quoted(target)}"
