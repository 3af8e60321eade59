"""Errors as the user reads them: at a terminal, and in Python."""

from collections.abc import Iterator
from contextlib import contextmanager

from gradmesh_core.errors import GradmeshError
from gradmesh_core.wording import Message, Option, printable


def with_detail(error: GradmeshError) -> Message:
    """The message and its private detail, which reaches this process only from the user's own sites."""
    return error.message + f" ({error.private})" if error.private else error.message


def as_keyword(option: Option) -> str:
    return f"`{option.name}=False`" if option.off else f"`{option.name}`"


@contextmanager
def in_python() -> Iterator[None]:
    """Reword any error of ours for a Python caller: options as keywords, and the private detail shown."""
    try:
        yield
    except GradmeshError as error:
        text = printable(with_detail(error).spelled(as_keyword))
        error.message = Message(text)
        error.args = (text,)
        error.private = ""
        raise
