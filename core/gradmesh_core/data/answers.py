"""Spellings of yes and no, and when a column's values are such answers."""

from collections.abc import Collection, Iterable

from gradmesh_core.data.table import as_number, label_key

# Letters that often mean something else, as S/N and O/N do, are not here. `label_key` makes true a 1.
PAIRS = (
    ("1", "0"), ("yes", "no"), ("y", "n"), ("t", "f"), ("ja", "nein"), ("j", "n"), ("wahr", "falsch"),
    ("ja", "nee"), ("waar", "onwaar"), ("ja", "nej"), ("ja", "nei"), ("oui", "non"), ("vrai", "faux"),
    ("sí", "no"), ("si", "no"), ("sì", "no"), ("verdadero", "falso"), ("vero", "falso"), ("sim", "não"),
    ("sim", "nao"), ("verdadeiro", "falso"), ("tak", "nie"), ("ano", "ne"), ("da", "ne"), ("da", "nu"),
    ("kyllä", "ei"), ("igen", "nem"), ("evet", "hayır"), ("да", "нет"), ("так", "ні"), ("ναι", "όχι"),
    ("是", "否"), ("はい", "いいえ"), ("예", "아니오"), ("نعم", "لا"), ("כן", "לא"),
)  # fmt: skip
MEANINGS = {word: meaning for pair in PAIRS for word, meaning in zip(pair, "10", strict=True)}
UNDECIDED = {"u", "unk", "unknown", "unsure", "maybe", "missing", "refused", "don't know", "not known"}
MOST_OTHERS = 3  # levels beside yes and no; with more, Y and N are letters of some code


def answer_key(label: str) -> str:
    """1 for any yes and 0 for any no; otherwise `label_key`.

    >>> [answer_key(label) for label in ("Y", "TRUE", "1.0", "Nein", "Maybe")]
    ['1', '1', '1', '0', 'maybe']
    """
    name = label_key(label)
    return MEANINGS.get(name, name)


def are_answers(sites: Iterable[Collection[str]]) -> bool:
    """Whether a column with these labels at each site holds yes and no.

    >>> are_answers([["Yes", "No", "Unknown"], ["N", "Unknown"]])
    True
    >>> are_answers([["T", "F"], ["M", "F"]]), are_answers([["Yes", "No"], ["NO", "SE"]])
    (False, False)
    """
    held = [set(map(label_key, labels)) for labels in sites]
    words = {word for site in held for word in site}
    others = words - MEANINGS.keys()
    if {MEANINGS[word] for word in words - others} != {"0", "1"} or len(others) > MOST_OTHERS:
        return False
    if any(as_number(word) is not None for word in others):
        return False
    paired = [site for site in held if any(set(pair) <= site for pair in PAIRS)]
    beside_answers = UNDECIDED.union(*paired)
    for site in held:
        meanings = {MEANINGS[word] for word in site - others}
        if site in paired or not meanings:
            continue
        is_mixed = len(meanings) == 2 and all(len(word) == 1 for word in site - others)  # T and N
        if is_mixed or not site & others <= beside_answers:
            return False
    return True
