"""What a column with value labels becomes: its labels, or its codes. Either way a job may name both."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.data.readers.cells import Cells
from gradmesh_core.data.readers.missing import labels_without, numbers_without
from gradmesh_core.data.readers.options import ReadOptions
from gradmesh_core.data.table import Table, Text, as_number, as_text, key, label_key, spell
from gradmesh_core.data.usual_codes import marks_missing

NOTE = "numbers that the file labels as unknown, refused or the like were read as missing"
LABELLED_SHARE = 0.95  # of the filled cells; a few stray codes do not make a scale


class ValueLabels:
    """One column's labels, by the spelling of their codes."""

    def __init__(self, name: str, given: Mapping[Any, Any], options: ReadOptions) -> None:
        self.name = name
        self.options = options
        self.dropped_codes = False  # whether a label marks a missing cell among numbers
        labels = {
            code.strip() if isinstance(code, str) else spell(float(code)): str(label).strip()
            for code, label in given.items()
            if code is not None and code == code and str(label).strip()
        }
        uses = Counter(labels.values())
        self.labels = {code: text if uses[text] == 1 else f"{text} ({code})" for code, text in labels.items()}

    def applied(self, raw: Array | Cells) -> Array | Cells:
        codes = self.options.missing_codes(self.name)
        codes |= {code.lower() for code, label in self.labels.items() if label.lower() in codes}
        if isinstance(raw, Cells):
            return self._spelled(labels_without(raw, codes | {""}, None))
        no_value = {code for code, label in self.labels.items() if marks_missing(code, label)}
        is_classes = self._is_classes(numbers_without(raw, no_value), no_value)
        if is_classes and not self._job_takes_codes():
            return self._spelled(as_text(numbers_without(raw, codes)))
        self.dropped_codes = bool(no_value) and not (is_classes and self._sought())
        return numbers_without(raw, codes | no_value if self.dropped_codes else codes)

    def with_aliases(self, table: Table) -> Table:
        column = table.columns.get(self.name)
        if isinstance(column, Text):
            codes = {label: code for code, label in self.labels.items()}
            is_coded = column.flaw or self._job_takes_codes()
            column = replace(column, aliases=self.labels if is_coded else codes)
            return replace(table, columns={**table.columns, self.name: column})
        may_be_labels = self.options.is_categorical(self.name) or self.options.is_target(self.name)
        if isinstance(column, np.ndarray) and may_be_labels:
            text = replace(table.as_labels(self.name, column), aliases=self.labels)
            return replace(table, spellings={**table.spellings, self.name: text})
        return table

    def _spelled(self, text: Text) -> Cells:
        labels = {} if self._job_takes_codes() else self.labels
        values = ["", *(labels.get(code, code) for code in text.values)]
        return Cells.coded(values, text.codes + 1, is_category=bool(labels))

    def _is_classes(self, numbers: Array, no_value: set[str]) -> bool:
        """A scale may label only its ends, and a count only its 0."""
        codes = [number for code in self.labels.keys() - no_value if (number := as_number(code)) is not None]
        filled = numbers[~np.isnan(numbers)]
        if len(codes) < 2 or not len(filled):
            return False
        others = filled[~np.isin(filled, codes)]
        lies_between = ((min(codes) < others) & (others < max(codes))).any()
        return not lies_between and len(others) <= (1 - LABELLED_SHARE) * len(filled)

    def _sought(self) -> set[str]:
        named = (values for name, values in self.options.sought.items() if key(name) == key(self.name))
        return {label_key(value) for values in named for value in values}

    def _job_takes_codes(self) -> bool:
        if key(self.name) in map(key, self.options.quantities):
            return True
        if sought := self._sought():
            names_label = not sought.isdisjoint(map(label_key, self.labels.values()))
            return not names_label and not sought.isdisjoint(map(label_key, self.labels))
        # Of 0 = Survived and 1 = Died, the event is 1, and not the label that sorts last.
        values = {code for code, label in self.labels.items() if not marks_missing(code, label)}
        return self.options.is_target(self.name) and {
            code for code in values if as_number(code) is not None
        } == {"0", "1"}
