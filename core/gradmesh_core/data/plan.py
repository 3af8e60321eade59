"""The part of a job's plan that says what a site does with its table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from gradmesh_core.data.columns import is_among
from gradmesh_core.data.table import key
from gradmesh_core.families import family_named


@dataclass(frozen=True)
class DataPlan:
    target: str | None
    family: str | None  # None leaves it to the target's values
    positive: tuple[str, ...]
    drop: tuple[str, ...]
    categorical: tuple[str, ...]
    baseline: Mapping[str, str]
    levels: Mapping[str, Sequence[str]]  # by column, those that the job names
    na: tuple[str, ...]  # codes for a missing cell, as CODE or COLUMN=CODE
    as_is: tuple[str, ...]
    mentioned: tuple[str, ...]  # every column that the job names
    missing: str  # auto, impute or drop
    regression_has_errors: bool  # whether the fit reports standard errors, if its target is numbers
    classifier_has_errors: bool  # and if it is labels
    holdout: float
    intercept: bool
    seed: int
    min_count: int  # rows that a value needs here before it may leave: the job's or the site's, if larger
    job_min_count: int
    site_min_count: int  # the site's own, which also binds the rows fitted and each class
    # A formula with products or curves is set up twice: first its factors, and then the columns made of them.
    stage: Literal["only", "factors", "columns"] = "only"

    @property
    def numeric_target(self) -> bool:
        """Whether the job asks for a family that models numbers."""
        return self.family is not None and not family_named(self.family).classifies

    def complete_rows(self, family: str) -> bool:
        """Whether a row with a missing cell is left out. Standard errors would be wrong after imputation."""
        if self.missing != "auto":
            return self.missing == "drop"
        return self.classifier_has_errors if family_named(family).classifies else self.regression_has_errors

    def named_levels(self, column: str) -> list[str]:
        return [level for name in self.levels if key(name) == key(column) for level in self.levels[name]]

    def doubts(self, column: str) -> bool:
        """Whether set-up looks for faults in this column, which it does unless the job vouches for it."""
        return not is_among(column, self.as_is)
