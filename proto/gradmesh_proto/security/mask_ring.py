"""Which sites share mask keys. The orchestrator passes the keys on, and each agent checks whose it got."""

from collections.abc import Iterable


def partners(names: Iterable[str], name: str) -> list[str]:
    """The sites that share masks with `name`: its neighbours in the ring of sorted names.

    >>> partners(["d", "b", "a", "c"], "a")
    ['b', 'd']
    """
    ring = sorted(names)
    place = ring.index(name)
    return sorted({ring[place - 1], ring[(place + 1) % len(ring)]} - {name})
