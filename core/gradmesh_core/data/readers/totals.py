"""Finding the rows that sum up other rows: totals, subtotals, means and the like.

A label alone never removes a row, as "Total" is also a kind of knee replacement. The row's numbers must
equal the statistics of other rows, in a way that a real row would seldom do by chance.
"""

import math
import re
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.data.readers.summaries import (
    any_statistic,
    cell_chance,
    last_digit,
    other_statistics,
    sum_and_mean,
    without_gaps,
)
from gradmesh_core.data.table import Text
from gradmesh_core.errors import InputError

EDGE_ROWS = 8  # how far from the top or the end a block of summary rows may reach
LONGEST_GROUP = 20_000  # rows above a subtotal that has no label
FEWEST_ROWS = 4  # that a row with no label must sum up: in 1, 2, 3 and in 0, 1, 2, 3 the last is a sum

# A row is left out if a real one would match as well with less than this chance.
LONE_LABEL_CHANCE = 0.5  # for a label at the edge of a column of identifiers
LABEL_CHANCE = 1e-3
NO_LABEL_CHANCE = 1e-8

_TOTAL = re.compile(
    r"\b(?:(?:sub|grand|sous|sotto)?-?(?:total(?:s|e|es|t|en)?|totaux|totaal|totali|totais)|sums?|somme|som"
    r"|(?:zwischen|gesamt)?summe|summa|suma|soma|somma|(?:ins)?gesamt|(?:gesamt|teil)?ergebnis|i alt|yhteensä"
    r"|razem|ogółem|celkem|spolu|összesen|ukupno|toplam|jumlah|tổng|итого?|всего|сумма|разом|σύνολο|overall"
    r"|means?|averages?|avg|moyenne|mittelwert|durchschnitt|m[eé]dia|promedio|gemiddelde?|medel(?:värde)?"
    r"|keskiarvo|średnia|průměr|átlag|ortalama|среднее|(?:ال)?مجموع|الإجمالي|कुल)\b"
    r"|[合总總小][计計]|平均|합계|총계|소계|평균|^all$|^[σ∑ø]$",
    re.IGNORECASE,
)
_OTHER_STATISTIC = re.compile(
    r"(?:m[eé]dian[ae]?|min(?:imum)?|max(?:imum)?|sd|std?\.? ?(?:dev)?|standard deviation|variance|count|n"
    r"|[257][05]%)[.:]?",
    re.IGNORECASE,
)

Rows = Array | slice


@np.errstate(all="ignore")  # a sum that overflows matches nothing
def find(rows: int, numbers: list[Array], texts: list[Text], where: Callable[[int], str]) -> Array:
    """Which rows sum up others. `numbers` and `texts` are the table's columns of each kind."""
    search = _Search(rows, numbers, texts)
    if numbers:
        unexplained = [(row, text) for text in texts for row in search.labelled(text)]
        search.subtotals()
        search.edges()
        for row, text in unexplained:
            if not search.found[row] and search.is_suspect(row, text):
                raise InputError(
                    f"{where(row)} looks like a row of totals, but does not hold the sums or means of "
                    "the other rows; delete it, or change its label if it is an observation"
                )
    return search.found


class _Search:
    def __init__(self, rows: int, numbers: list[Array], texts: list[Text]) -> None:
        self.rows = rows
        self.numbers = numbers
        self.texts = texts
        self.found = np.zeros(rows, dtype=bool)
        self.middles: dict[int, tuple[float, int]] = {}  # sums and counts, by column

    def labelled(self, text: Text) -> list[int]:
        """Mark the summary rows that this column labels. Returns a few labelled rows that match nothing."""
        totals = self._rows_labelled(text, _TOTAL.search)
        others = [
            row
            for row in self._rows_labelled(text, _OTHER_STATISTIC.fullmatch)[-EDGE_ROWS:]
            if self._is_lone_label(row, text)
        ]
        if not totals and not others:
            return []
        is_data = ~self.found
        is_data[totals + others] = False
        data = np.flatnonzero(is_data)
        # Labelled rows cut the data into groups. A subtotal lies just below its group, or just above.
        cuts = np.unique([0, *np.searchsorted(data, totals).tolist(), len(data)])
        chances = {}
        unmatched: list[int] = []
        for row in totals:
            at = int(np.searchsorted(cuts, np.searchsorted(data, row)))
            groups = [data[cuts[i] : cuts[i + 1]] for i in (at - 1, at) if 0 <= i < len(cuts) - 1]
            groups += [data] if self._is_at_edge(row) and len(cuts) > 2 else []
            chance = min((self._chance(row, group, sum_and_mean) for group in groups), default=math.inf)
            if self._is_bare_label(row, text):
                self.found[row] = True
            elif chance <= 1:
                chances[row] = chance
            else:
                unmatched.append(row)
            if len(unmatched) > len(chances) + 10:
                return []  # the label is a level
        if len(chances) >= max(1, len(unmatched)):
            is_lone = len(text.values) > 0.9 * self.rows and all(map(self._is_at_edge, chances))
            if np.median(list(chances.values())) < (LONE_LABEL_CHANCE if is_lone else LABEL_CHANCE):
                self.found[list(chances)] = True
        for row in others:
            limit = 1 if self.found.any() else LABEL_CHANCE / 10
            self.found[row] |= self._chance(row, data, other_statistics) <= limit
        return unmatched[-EDGE_ROWS:]

    def subtotals(self) -> None:
        """Mark rows with no label that hold the sums of the rows since the last such row."""
        for column in self.numbers[:2] + self.numbers[2:][-2:]:
            start = 0
            while (row := next(self._sums_after(start, column), None)) is not None:
                self.found[row] = True
                start = row + 1

    def _sums_after(self, start: int, column: Array) -> Iterator[int]:
        values = np.nan_to_num(column[start : start + LONGEST_GROUP])
        is_sum = np.isclose(values[1:], np.cumsum(values)[:-1], atol=0) & (values[1:] != 0)
        for length in (np.flatnonzero(is_sum)[:EDGE_ROWS] + 1).tolist():
            row = start + length
            is_first = start == 0
            limit = NO_LABEL_CHANCE if is_first else LABEL_CHANCE
            chance = self._chance(row, slice(start, row), sum_and_mean, has_label=False)
            if (length >= FEWEST_ROWS or not is_first) and chance < limit:
                yield row

    def edges(self) -> None:
        """Mark rows with no label, near the end or the top, that sum up all rows above or below them."""
        reach = min(3, self.rows - FEWEST_ROWS)
        for row in range(self.rows - reach, self.rows):
            self._mark_if_total(row, 0, row)
        for row in reversed(range(reach)):
            self._mark_if_total(row, row + 1, self.rows)

    def _mark_if_total(self, row: int, start: int, stop: int) -> None:
        skipped = self.found[start:stop]
        group = start + np.flatnonzero(~skipped) if skipped.any() else slice(start, stop)
        if not self.found[row] and len(skipped) - np.count_nonzero(skipped) >= FEWEST_ROWS:
            statistics = any_statistic if skipped.any() else sum_and_mean
            self.found[row] = self._chance(row, group, statistics, has_label=False) < NO_LABEL_CHANCE

    def is_suspect(self, row: int, text: Text) -> bool:
        """Whether a labelled row that matches nothing is still unlike an observation."""
        is_lone = self._is_lone_label(row, text)
        if is_lone and text.flaw and row >= self.rows - EDGE_ROWS:
            return True  # a word among numbers
        if not is_lone and not self.found.any():
            return False
        others = ~self.found & (text.codes != text.codes[row])
        filled = [column for column in self.numbers if not np.isnan(column[row])]
        towering = sum(
            abs(column[row]) > 2 * np.fmax.reduce(np.abs(column[others]), initial=0) > 0 for column in filled
        )
        return bool(2 * towering > len(filled))

    def _chance(
        self, row: int, group: Rows, statistics: Callable[[Array], Sequence[float]], has_label: bool = True
    ) -> float:
        """Roughly how often a real row would match the group's statistics so well; infinite if it fails."""
        chances = {}  # by value, so that a copy of a column adds no evidence
        matches = 0
        misses = 0
        has_towering_sum = False
        for j, column in enumerate(self.numbers):
            value = float(column[row])
            if math.isnan(value):
                continue
            error = min((abs(value - each) for each in self._of(statistics, j, group)), default=math.inf)
            rounding = last_digit(value) / 2 + 1e-9 * abs(value)
            chance = cell_chance(value, rounding, column) if error <= rounding else math.inf
            # A common value, such as 0 in a column of 0 and 1, is a rounded mean only by accident.
            if chance > 1 or (chance == 1 and error and not has_label):
                misses += 1
                if misses > matches + 2:
                    return math.inf
                continue
            matches += 1
            values = without_gaps(column[group])
            if chance < 0.1 and len(values) and abs(value) > 3 * np.abs(values).max():
                has_towering_sum = True
                chance *= 1e-6
            elif not value.is_integer() and len(values) >= FEWEST_ROWS and not (values % 1).any():
                chance *= 1e-3
            chances[value] = chance
        if not matches or misses > sum(chance < 1 for chance in chances.values()):
            return math.inf
        chance = math.prod(chances.values())
        has_level = False
        for text in [] if has_label else self.texts:
            alike = np.count_nonzero(text.codes[group] == text.codes[row])
            if text.codes[row] < 0:
                chance *= 1 if alike else 1e-2
            elif 0 < alike < len(text.codes[group]):
                has_level = True
        # A real row whose gaps were filled with means matches in most columns, so means must match in all.
        return chance if has_towering_sum or not (misses or has_level) else math.inf

    def _of(self, statistics: Callable[[Array], Sequence[float]], j: int, group: Rows) -> Sequence[float]:
        """A group's statistics in a column. The edge rows' groups share the middle, which is summed once."""
        column = self.numbers[j]
        end = self.rows - EDGE_ROWS
        if not (
            statistics is sum_and_mean
            and isinstance(group, slice)
            and group.start <= EDGE_ROWS < end <= group.stop
        ):
            return statistics(without_gaps(column[group]))
        if j not in self.middles:
            middle = without_gaps(column[EDGE_ROWS:end])
            self.middles[j] = (float(middle.sum()), len(middle))
        total, count = self.middles[j]
        ends = without_gaps(np.append(column[group.start : EDGE_ROWS], column[end : group.stop]))
        total += float(ends.sum())
        return (total, total / max(1, count + len(ends)))

    def _rows_labelled(self, text: Text, matches: Callable[[str], object]) -> list[int]:
        codes: Sequence[int] = range(len(text.values))
        if len(codes) > 10_000:  # identifiers or times, which are too many to search
            codes = [*codes[:EDGE_ROWS], *codes[-EDGE_ROWS:]]
        wanted = [code for code in codes if len(text.values[code]) < 60 and matches(text.values[code])]
        return np.flatnonzero(np.isin(text.codes, wanted)).tolist() if wanted else []

    def _is_at_edge(self, row: int) -> bool:
        return row < EDGE_ROWS or row >= self.rows - EDGE_ROWS

    def _is_lone_label(self, row: int, text: Text) -> bool:
        return self._is_at_edge(row) and np.count_nonzero(text.codes == text.codes[row]) == 1

    def _is_bare_label(self, row: int, text: Text) -> bool:
        """Whether the row holds nothing else, as when its sums are formulas that were never calculated."""
        return (
            all(np.isnan(column[row]) for column in self.numbers)
            and all(other is text or other.flaw or other.codes[row] < 0 for other in self.texts)
            and self._is_lone_label(row, text)
        )
