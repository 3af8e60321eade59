"""How the speed of a simulated link is read."""

from collections.abc import Mapping
from typing import Any

from gradmesh_core.jobs.options import Parser, number, several, text

EVERY_SITE = "*"
seconds = number(0)
bit_rate = number(0, above=True)


def by_site(amount: Parser) -> Parser:
    """One amount for the network, and others for single sites: `0.02,north=0.1`, or a mapping."""

    def parse(value: Any) -> dict[str, float]:
        if isinstance(value, Mapping):
            return {text(site): amount(value[site]) for site in value}
        items = (item.rpartition("=") for item in several(text)(value))
        return {site.strip() or EVERY_SITE: amount(given) for site, _, given in items}

    return parse
