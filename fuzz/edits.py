"""Changes that leave an input near to valid: one value of a JSON document, or one word of a text."""

import copy
import json
import random
from collections.abc import Iterator, Sequence
from typing import Any

WRONG = (
    None, True, False, 0, 1, -1, 2, 0.5, 10**9, 10**400, 1e308, float("nan"), float("inf"),
    "", "x", "1", "\x1b[2J\n", "\ud800", [], [None], [0], ["x"], [[]], {}, {"x": None},
)  # fmt: skip
ABSENT = object()  # in place of a value, it takes the field away

Place = tuple[str | int, ...]


def places(value: Any, place: Place = (), most: int | None = None) -> Iterator[tuple[Place, Any]]:
    """Every part of a JSON value, with the keys that lead to it. Of a list, only the first `most` items."""
    items = enumerate(value[:most]) if isinstance(value, list) else ()
    for key, item in value.items() if isinstance(value, dict) else items:
        yield (*place, key), item
        yield from places(item, (*place, key), most)


def edited(document: Any, place: Place, value: Any) -> Any:
    """A copy with this value at that place."""
    key, *rest = place
    document = copy.copy(document)
    if rest:
        document[key] = edited(document[key], tuple(rest), value)
    elif value is ABSENT:
        del document[key]
    else:
        document[key] = value
    return document


def mutate_json(data: bytes, rng: random.Random, more: Sequence[Any] = ()) -> bytes:
    try:
        document = json.loads(data)
        parts = list(places(document, most=6))
    except (ValueError, RecursionError):
        return data
    if not parts:
        return data
    place, old = rng.choice(parts)
    nested = json.loads("[" * 300 + "]" * 300)
    near = [ABSENT, [old], rng.choice(parts)[1], old * 2 if isinstance(old, list | str | int) else nested]
    return json.dumps(edited(document, place, rng.choice(rng.choice([WRONG, near, more or near])))).encode()


def mutate_text(data: bytes, rng: random.Random, words: Sequence[str]) -> bytes:
    """Put in a word, or repeat a stretch, at times so often that a slow pattern shows."""
    start = rng.randint(0, len(data))
    end = min(start + rng.choice([0, 0, 1, 2, 5]), len(data))
    piece = rng.choice(words).encode(errors="surrogatepass") if rng.random() < 0.8 else data[start:end]
    times = rng.choices([1, 3, 120, 15_000 // (len(piece) + 1)], [400, 20, 4, 1])[0]
    return data[:start] + piece * times + data[end:]
