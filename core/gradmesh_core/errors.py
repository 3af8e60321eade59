"""Errors that users see. Each kind has the exit code of the command that it ends."""

from collections.abc import Iterator
from contextlib import contextmanager

from gradmesh_core.wording import Message


class GradmeshError(Exception):
    """A failure with a one-line cause.

    `message` may leave the site, so it never holds a cell's value. `private` may, and goes only to
    the site's own log or terminal.
    """

    exit_code = 1

    def __init__(self, message: str, private: str = "") -> None:
        self.message = Message(message)
        self.private = private
        super().__init__(str(self.message))


class InputError(GradmeshError, ValueError):
    """Bad data or options."""

    exit_code = 2


class ConvergenceError(GradmeshError):
    """Training diverged, or stopped short of the optimum."""

    exit_code = 3


class NetworkError(GradmeshError):
    """A fault of the network, a certificate or a site."""

    exit_code = 4


def error_for(exit_code: int, message: str) -> GradmeshError:
    """Rebuild an error that crossed the network."""
    kinds = {kind.exit_code: kind for kind in (InputError, ConvergenceError, NetworkError)}
    return kinds.get(exit_code, GradmeshError)(message)


def out_of_memory(what: str = "the job") -> InputError:
    """In place of a MemoryError, whose own text may count a site's rows."""
    return InputError(
        f"{what} needs more memory than it can have; use a smaller model or fewer rows, or add memory"
    )


@contextmanager
def at_site(name: str) -> Iterator[None]:
    """Put a site's name before any error of ours."""
    try:
        yield
    except GradmeshError as error:
        raise type(error)(f"site {name}: " + error.message, error.private) from error.__cause__
