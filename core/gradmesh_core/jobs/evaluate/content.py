"""How well a model predicts, as the result of `evaluate` and of cross-validation."""

import math

from msgspec import Struct

from gradmesh_core.jobs.exhibits import Chart, Series, Sheet

HIDDEN = "hidden"
HEADINGS = {
    "auc": "AUC (95% interval)",
    "concordance": "concordance",
    "brier": "Brier",
    "log_loss": "log-loss",
    "accuracy": "accuracy",
    "rmse": "RMSE",
    "r2": "R²",
    "observed": "observed",
    "expected": "expected",
    "calibration_intercept": "intercept",
    "calibration_slope": "slope",
}
OF_CALIBRATION = ("observed", "expected", "calibration_intercept", "calibration_slope")


class Scores(Struct, frozen=True, omit_defaults=True):
    """Of all sites' rows, or of one's. A score is None if the family has none, or the rows do not give it."""

    rows: int
    hidden: bool = False  # by the sites' rules
    auc: float | None = None
    auc_lower: float | None = None  # DeLong's 95% interval
    auc_upper: float | None = None
    concordance: float | None = None  # Harrell's, among pairs of rows of one site
    brier: float | None = None
    log_loss: float | None = None
    accuracy: float | None = None
    rmse: float | None = None
    r2: float | None = None
    observed: float | None = None  # the target's mean
    expected: float | None = None  # the prediction's
    calibration_intercept: float | None = None  # with the slope held at 1; ideally 0
    calibration_slope: float | None = None  # ideally 1

    def cell(self, name: str) -> str:
        value = getattr(self, name)
        if value is None:
            return HIDDEN if self.hidden else ""
        if name == "auc" and self.auc_lower is not None:
            return f"{value:.3f} ({self.auc_lower:.3f} to {self.auc_upper:.3f})"
        return f"{value:#.4g}".rstrip(".") if name in ("rmse", "observed", "expected") else f"{value:z.3f}"


class Group(Struct, frozen=True):
    """Rows with neighbouring predictions."""

    rows: int
    expected: float
    observed: float
    lower: float | None  # the 95% interval of `observed`
    upper: float | None


class Tuning(Struct, frozen=True):
    penalty: str  # l1 or l2
    chosen: float
    values: list[float]  # that were tried
    deviances: list[float | None]  # out of fold, for each row, up to a constant; None if a fit failed

    def sheet(self) -> Sheet:
        rows = [
            [f"{value:.4g}", "" if deviance is None else f"{deviance:.6g}", "chosen" * (value == self.chosen)]
            for value, deviance in zip(self.values, self.deviances, strict=True)
        ]
        return Sheet(
            f"The path of {self.penalty}", [self.penalty, "deviance out of fold", ""], rows, labels=0
        )

    def chart(self) -> Chart:
        found = {
            math.log10(value): deviance
            for value, deviance in zip(self.values, self.deviances, strict=True)
            if deviance is not None
        }
        series = Series("deviance", list(found), list(found.values()))
        title = f"The path of {self.penalty}"
        return Chart(title, f"log10 of {self.penalty}", "deviance out of fold", "lines", [series])


class Evaluation(Struct, frozen=True):
    family: str
    pooled: Scores
    by_site: dict[str, Scores]
    calibration: list[Group] = []
    # Rows that share a bin count as tied, so the pooled AUC is at most this far from that of the ranks.
    auc_tolerance: float | None = None
    folds: int | str | None = None  # of cross-validation: their number, or site
    tuning: Tuning | None = None  # if the folds also chose a penalty, which makes these scores optimistic
    notes: list[str] = []

    def sheets(self) -> list[Sheet]:
        known = [name for name in HEADINGS if getattr(self.pooled, name) is not None]
        sheets = [
            self._sheet(self._title, [name for name in known if name not in OF_CALIBRATION], self._notes)
        ]
        if names := [name for name in known if name in OF_CALIBRATION]:
            note = "Means of the target and the prediction. Ideally the intercept is 0 and the slope is 1."
            sheets.append(self._sheet("Calibration" + self._out_of_fold, names, [note]))
        return sheets + ([self.tuning.sheet()] if self.tuning else [])

    def charts(self) -> list[Chart]:
        charts = []
        if groups := self.calibration:
            series = Series(
                "all sites",
                [group.expected for group in groups],
                [group.observed for group in groups],
                [group.lower for group in groups],
                [group.upper for group in groups],
            )
            title = "Calibration" + self._out_of_fold
            charts.append(Chart(title, "expected", "observed", "points", [series], diagonal=True))
        return charts + ([self.tuning.chart()] if self.tuning else [])

    def methods(self) -> str:
        sentences = ["The model was scored on each site's rows, and on all of them together."]
        if self.folds:
            how = (
                "leaving out each site in turn"
                if self.folds == "site"
                else f"{self.folds}-fold cross-validation"
            )
            sentences = [
                f"The model was assessed by {how}. Its coefficients were fitted anew for each fold; the "
                "columns, their scaling, levels, knots and imputed values, and any dispersion, came from "
                "all rows."
            ]
        if tuning := self.tuning:
            sentences.append(
                f"The {tuning.penalty.upper()} penalty ({tuning.chosen:.3g}) was that of "
                f"{len(tuning.values)} with the least deviance on the same folds, so the scores are "
                "optimistic."
            )
        if self.pooled.auc is not None:
            sentences.append("The AUC has DeLong's interval; the pooled one is from binned predictions.")
        if self.pooled.concordance is not None:
            within = "site and fold" if isinstance(self.folds, int) else "site"
            sentences.append(f"Harrell's concordance counts the pairs of rows that share a {within}.")
        if self.calibration:
            sentences.append(
                f"Calibration is given in {len(self.calibration)} groups of predictions, and by the "
                "intercept (with the slope held at 1) and the slope of a regression on the model's score."
            )
        return " ".join(sentences)

    @property
    def _out_of_fold(self) -> str:
        return ", out of fold" if self.folds else ""

    @property
    def _title(self) -> str:
        if not self.folds:
            return "Scores"
        how = "each site left out in turn" if self.folds == "site" else f"{self.folds} folds"
        return f"Cross-validation, {how}" + (" (optimistic)" if self.tuning else "")

    @property
    def _notes(self) -> list[str]:
        notes = list(self.notes)
        if self.tuning:
            notes.append(f"The same folds chose {self.tuning.penalty}, so these scores are optimistic.")
        if self.auc_tolerance and self.auc_tolerance >= 0.0005:
            notes.append(f"The pooled AUC is from bins, which move it by {self.auc_tolerance:.3f} at most.")
        return notes

    def _sheet(self, title: str, names: list[str], notes: list[str]) -> Sheet:
        sites = list(self.by_site.items())
        lines = sites if len(sites) == 1 else [("all sites", self.pooled), *sites]
        rows = [[site, f"{scores.rows:,}", *map(scores.cell, names)] for site, scores in lines]
        return Sheet(title, ["site", "rows", *(HEADINGS[name] for name in names)], rows, notes)
