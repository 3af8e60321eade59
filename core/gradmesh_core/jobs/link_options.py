"""How the speed of a simulated link is read."""

import re
from collections.abc import Mapping
from typing import Any

from gradmesh_core.errors import InputError
from gradmesh_core.jobs.options import Parser, number, several, text
from gradmesh_core.wording import listed, option

EVERY_SITE = "*"
LINK_OPTIONS = ("latency", "bandwidth")
TIME_UNITS = {"": 0, "s": 0, "ms": -3, "us": -6, "µs": -6}  # as powers of ten
PREFIXES = {"": 0, "k": 3, "K": 3, "M": 6, "G": 9, "T": 12}
# Mb, MB and mbps are left out, as they mean bits to some people and programs, and bytes to others.
RATE_UNITS = {prefix + unit: power for prefix, power in PREFIXES.items() for unit in ("", "bps")} | {
    spelled + unit: power
    for prefix, power in PREFIXES.items()
    for spelled in (prefix, prefix.lower())
    for unit in ("bit", "bits", "bit/s", "bits/s")
}


def quantity(units: Mapping[str, int], within: Parser, expected: str) -> Parser:
    """A number that may end in one of these units."""

    def parse(value: Any) -> float:
        typed = re.fullmatch(r"([-+.\deE]+)\s*(\D*)", str(value).strip())
        try:
            if not typed or typed[2] not in units:
                raise ValueError
            power = units[typed[2]]
            return float(within(float(typed[1]) * 10**power if power > 0 else float(typed[1]) / 10**-power))
        except ValueError:
            raise ValueError(expected) from None

    return parse


seconds = quantity(TIME_UNITS, number(0), "seconds, such as 0.02, 20ms or 500us")
bit_rate = quantity(RATE_UNITS, number(0, above=True), "bits a second, such as 1e8, 100M or 100Mbit/s")


def by_site(amount: Parser) -> Parser:
    """One amount for the network, and others for single sites: `0.02,north=0.1`, or a mapping.

    >>> by_site(seconds)("20ms, north=0.1")
    {'*': 0.02, 'north': 0.1}
    """

    def parse(value: Any) -> dict[str, float]:
        if isinstance(value, Mapping):
            pairs = [(text(site), given) for site, given in value.items()]
        else:
            items = (item.rpartition("=") for item in several(str)(value) or [""])
            pairs = [(site.strip() or EVERY_SITE, given) for site, _, given in items]
        amounts = {site: amount(given) for site, given in pairs}
        if len(amounts) < len(pairs):
            raise ValueError("one amount for the network, and one at most for each site")
        return amounts

    return parse


def at_sites(name: str, amounts: Mapping[str, float], sites: list[str], otherwise: float) -> list[float]:
    """Each site's amount of the option `name`."""
    if unknown := amounts.keys() - {EVERY_SITE, *sites}:
        raise InputError(option(name) + f" names {min(unknown)!r:.60}, but the sites are {listed(sites)}")
    return [amounts.get(site, amounts.get(EVERY_SITE, otherwise)) for site in sites]


def refuse_simulated_links(options: Mapping[str, Any]) -> None:
    """For a job that agents are to run."""
    for name in LINK_OPTIONS:
        if options.get(name):
            fault = " is for `simulate` and `sweep`, but this job's agents have real links; leave it out"
            raise InputError(option(name) + fault)
