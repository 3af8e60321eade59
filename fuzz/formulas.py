"""The text of --where, --define and --formula. The first byte says which."""

import random

from fuzz.edits import mutate_text
from gradmesh.inputs.options import job_spec

OPTIONS = ("where", "define", "formula")
TEXTS = {
    "where": ["age >= 40 and ward in ['east', \"west\"]", "not missing(`a b`) or -1 < log(x.y) ** 2 <= 5e3"],
    "define": ["bmi = kg / m**2; old = 'y' if max(age, 1) // 10 % 2 else Q('x y')"],
    "formula": [
        "log(y) ~ (a + b + c)**2 - a:b + C(d, reference='x') * poly(e, 2) - 1",
        "~ bs(age, df=4, degree=2) / `b c` + ns(x, knots=[1, 2], lower_bound=0, upper_bound=3) + I(x > 0)",
    ],
}
WORDS = [
    *"()[]`'\"\\~+-*/:,;=.#^| 019_\n\x00", "**", "==", " in ", " not ", " if a else ",
    " and ", "lambda:", "log(", "AND", "\\t",
    "C(", "I(", "Q('", "poly(", "bs(", "Treatment(", "df=", "1e999", "1j", "True", "None", "f'{a}'", "b''",
    "é", "ﬁ", "\udc80", "\x0c", "\u2028", "*a", "a+", "a<", "-0.0", "``",
]  # fmt: skip


def seeds() -> list[bytes]:
    return [bytes([OPTIONS.index(name)]) + text.encode() for name, texts in TEXTS.items() for text in texts]


def mutate(data: bytes, rng: random.Random) -> bytes:
    return data[:1] + mutate_text(data[1:], rng, WORDS)


def check(data: bytes) -> None:
    name = OPTIONS[sum(data[:1]) % len(OPTIONS)]
    text = data[1:].decode(errors="surrogateescape")  # as a command's arguments are
    spec = job_spec({name: text})
    shown = spec.shown()[name]
    if len(str(shown)) < 2_000:  # spelled in full, a longer one may pass a limit
        try:
            again = job_spec({name: shown})
        except ValueError as error:
            raise AssertionError(f"{shown!r} does not parse: {error}") from None
        assert again == spec, f"{shown!r} parses to another tree"
