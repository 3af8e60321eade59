"""Intervals of time that hold K rows each, found on masked counts.

The root starts from 1, 1.2, 1.5, 2 and so on, and cuts each range that holds K rows at round numbers, into
few enough pieces that each can expect some. It never looks inside a range that holds fewer. It then joins
the pieces into intervals. Only the root sees the pieces' counts, and all histograms share their Sums.
"""

from collections.abc import Generator
from typing import NamedTuple, TypeAlias

import numpy as np
from msgspec import Struct

from gradmesh_core.arrays import Array
from gradmesh_core.disclosure import few
from gradmesh_core.jobs.survival.histogram import Histogram, Times, round_multiples
from gradmesh_core.protocol.requests import Routine, Sum

CUTTING_ROUNDS = 9
INTERVALS = 200  # in a histogram of many rows, and some tens more in its tail
TAIL_SHARE = 0.2  # of the rows still to come, which is all that an interval need hold
MOST_PIECES = 50  # that a range is meant to be cut into at once
HEAP_SHARE = 0.75  # of an interval's rows; a piece with so many stands for all of it
DIGITS = (1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8)
FIRST_CUTS = [float(f"{digit}e{exponent}") for exponent in range(-12, 21) for digit in DIGITS]


class Counted(NamedTuple):
    """The answer for some ranges, which are the rows of an array: lower end, upper end."""

    rows: Array
    is_exposed: Array  # whether some site, by taking its own rows away, would be left with too few


Search: TypeAlias = Generator[Array, Counted, Histogram]


class Question(Struct, frozen=True):
    """From the root to every site: the ranges to count for each histogram; or at last the histograms."""

    ranges: list[Array]
    histograms: list[Histogram] = []


def coarse_histograms(series: list[Times], k: int, site_k: int) -> Routine[list[Histogram]]:
    """`site_k` is the sites' own K, which also holds for the rows outside any one site."""
    searches = [_search(k, site_k) for _ in series]  # only the root's get past their first question
    question = Question([next(search) for search in searches])
    found: dict[int, Histogram] = {}

    def ask_more(rows: Array, tallies: Array) -> Question:
        bounds = np.cumsum([len(ranges) for ranges in question.ranges])[:-1]
        answers = map(Counted, np.split(rows, bounds), np.split(few.too_few(tallies, site_k), bounds))
        ranges = [np.zeros((0, 2))] * len(series)
        for i, answer in enumerate(answers):
            try:
                if i not in found:
                    ranges[i] = searches[i].send(answer)
            except StopIteration as stop:
                found[i] = stop.value
        return Question(ranges, [found[i] for i in sorted(found)] if len(found) == len(series) else [])

    while not question.histograms:
        at_sites = np.concatenate(list(map(_own_counts, series, question.ranges)), axis=1)
        # A tally with a K of 1 would only tell the root how many sites have rows there.
        tallies = few.tally(at_sites, site_k).sum(axis=1) * (site_k > 1)
        question = yield Sum(at_sites.sum(axis=0)[None], tallies[None], then=ask_more, reply=Question)
    return question.histograms


def _own_counts(times: Times, ranges: Array) -> Array:
    """A row for each local site."""
    below = np.array([np.searchsorted(own, ranges, times.side) for own in times.at_sites], dtype=float)
    return below[:, :, 1] - below[:, :, 0]


def _search(k: int, site_k: int) -> Search:
    pieces, rows, is_exposed = yield from _cut(k)
    # With rows at several sites, an interval of under 2K − 1 would mostly be exposed.
    last_pieces = _fill(rows, max(k, 2 * site_k - 1) if is_exposed.any() else k)
    done = last_pieces[-1] + 1 if last_pieces else 0
    last_pieces += [done + piece for piece in _fill(rows[done:], k)]
    while len(last_pieces) > 1:
        _, is_exposed = yield _ranges([-1.0, *pieces[last_pieces[:-1], 1], np.inf])
        if not is_exposed.any():
            break
        last_pieces = _pair_up(last_pieces, is_exposed)
    return _histogram(np.maximum(pieces, 0.0), rows, last_pieces, k)


def _cut(k: int) -> Generator[Array, Counted, tuple[Array, Array, Array]]:
    """The ranges that hold any rows, in order, and how they were `Counted`."""
    asked = _ranges([-1.0, 0.0, *FIRST_CUTS, np.finfo(float).max])
    pieces = np.zeros((0, 2))
    rows = np.zeros(0)
    is_exposed = np.zeros(0, dtype=bool)
    for rounds_left in range(CUTTING_ROUNDS, -1, -1):
        counted = yield asked
        order = np.argsort(np.append(pieces[:, 0], asked[:, 0]))
        pieces = np.concatenate([pieces, asked])[order]
        rows = np.append(rows, counted.rows)[order]
        is_exposed = np.append(is_exposed, counted.is_exposed)[order]

        wanted = _wanted_rows(rows, k)
        is_wide = (pieces[:, 0] > 0) & (pieces[:, 1] - pieces[:, 0] > 1e-9 * pieces[:, 1])
        to_cut = (rows >= wanted) & ~is_exposed & is_wide & (rounds_left > 0)
        counts = np.clip(rows / (2 * wanted), 2, MOST_PIECES)
        cuts = [
            np.unique([low, *round_multiples(low, high, count), high])
            for (low, high), count in zip(pieces[to_cut].tolist(), counts[to_cut].tolist(), strict=True)
        ]
        pieces, rows, is_exposed = (each[~to_cut & (rows > 0)] for each in (pieces, rows, is_exposed))
        if not cuts:
            break
        asked = np.concatenate(list(map(_ranges, cuts)))
    return pieces, rows, is_exposed


def _wanted_rows(rows: Array, k: int) -> Array:
    """For an interval that starts at each piece. Late ones are smaller, as few rows are then at risk."""
    to_come = np.cumsum(rows[::-1])[::-1]
    return np.maximum(k, np.minimum(rows.sum() / INTERVALS, TAIL_SHARE * to_come))


def _fill(rows: Array, k: int) -> list[int]:
    """The last piece of each interval. Under k rows may be left over."""
    last_pieces = []
    held = 0.0
    for i, (count, wanted) in enumerate(zip(rows.tolist(), _wanted_rows(rows, k).tolist(), strict=True)):
        held += count
        if held >= wanted:
            last_pieces.append(i)
            held = 0.0
    return last_pieces


def _pair_up(last_pieces: list[int], is_exposed: Array) -> list[int]:
    """Join each exposed interval to the next, and the last to the one before."""
    joins_next = np.zeros(len(last_pieces), dtype=bool)
    for i in np.flatnonzero(is_exposed).tolist():
        if not (i and joins_next[i - 1]):
            joins_next[min(i, len(last_pieces) - 2)] = True
    return [piece for piece, joins in zip(last_pieces, joins_next, strict=True) if not joins]


def _histogram(pieces: Array, rows: Array, last_pieces: list[int], k: int) -> Histogram:
    """The rows left over count in the last interval, but do not move its end, which would show them."""
    bins = np.zeros((len(last_pieces), 3))
    first = 0
    for i, last in enumerate(last_pieces):
        own = rows[first : last + 1]
        bins[i] = pieces[first - 1, 1] if first else 0.0, pieces[last, 1], own.sum()
        if own.max() >= max(k, HEAP_SHARE * own.sum()):  # as when a study ends, and all left are censored
            bins[i, :2] = pieces[first + own.argmax()]
        first = last + 1
    bins[-1:, 2] += rows[first:].sum()
    return Histogram(*bins.T.copy())


def _ranges(cuts: Array | list[float]) -> Array:
    return np.column_stack([cuts[:-1], cuts[1:]])
