"""Whose fault it is when a message can be read, but makes no sense. Only a failure pays for finding out."""

import bisect
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from gradmesh_core.errors import GradmeshError, NetworkError
from gradmesh_core.protocol.requests import Gather
from gradmesh_core.wording import listed

log = logging.getLogger("gradmesh.agent")
REMEDY = "check that the sites run the same release, and see their logs"
NOT_A_SENDERS = (GradmeshError, MemoryError, OSError)  # errors that already say what is wrong


def naming_senders(request: Gather, names: list[str], own: int) -> Gather:
    """The same request. If the root fails on the sites' records, it names the site whose record did it."""

    def then(records: list[Any]) -> Any:
        try:
            return request.then(records)
        except NOT_A_SENDERS:
            raise
        except Exception as error:
            culprit = _first_that_fails(request.then, records, records[own])
            if culprit is None:
                raise
            raise _senseless(error, names[own], "the set-up message", [names[culprit]]) from error

    return replace(request, then=then)


@contextmanager
def blaming(site: str, senders: Callable[[], list[str]]) -> Iterator[None]:
    """`senders` gives the sites on whose word the work rested when it failed. With none, it is our fault."""
    try:
        yield
    except NOT_A_SENDERS:
        raise
    except Exception as error:
        if not senders():
            raise
        raise _senseless(error, site, "the last message", senders()) from error


def _first_that_fails(judge: Callable[[list[Any]], Any], records: list[Any], own: Any) -> int | None:
    """Bisect, with our own record in place of the others. None if the fault is there with ours alone."""

    def fails_with_first(count: int) -> bool:
        try:
            judge(records[:count] + [own] * (len(records) - count))
        except Exception as error:
            return not isinstance(error, GradmeshError)
        return False

    if fails_with_first(0):
        return None
    return bisect.bisect_left(range(len(records)), True, key=fails_with_first) - 1


def _senseless(error: Exception, site: str, what: str, senders: list[str]) -> NetworkError:
    """The error's own text may quote a cell, so only its type leaves the site."""
    log.error("%s from %s could not be used", what, listed(senders, 5), exc_info=error)
    cause = f"{what} from {listed(senders, 5)} makes no sense to it ({type(error).__name__})"
    return NetworkError(f"site {site}: {cause}; {REMEDY}", repr(error))
