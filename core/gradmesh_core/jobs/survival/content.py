"""What a survival job finds, and how it reads as tables and a chart."""

from msgspec import Struct, structs

from gradmesh_core.jobs.exhibits import Chart, Series, Sheet
from gradmesh_core.wording import listed

ALL = "(all)"
UNKNOWN = "-"


class Estimate(Struct, frozen=True):
    """With its 95% interval. A median that the curve does not reach is None, and so is such a bound."""

    value: float | None = None
    lower: float | None = None
    upper: float | None = None


class Landmark(Struct, frozen=True):
    """A curve at a round time."""

    time: float
    at_risk: int | None  # just before it; None if under K
    survival: Estimate


class Curve(Struct, frozen=True):
    """The lists are empty if the group has too few events or censored rows to hide them."""

    name: str
    rows: int
    events: int | None  # None if it would give away a small count
    time: list[float] = []  # 0, and then the end of each step
    survival: list[float] = []
    lower: list[float] = []
    upper: list[float] = []
    median: Estimate = Estimate()
    landmarks: list[Landmark] = []


class LogRank(Struct, frozen=True):
    groups: list[str]
    expected: list[float]  # each group's events, if all had one hazard
    statistic: float
    degrees_of_freedom: int
    p_value: float


class Survival(Struct, frozen=True):
    time: str
    event: str
    event_labels: list[str]  # all others mean that the row was censored
    by: str | None
    min_count: int
    exact: bool  # whether the curves step at each event, and not at the ends of intervals
    curves: list[Curve]
    log_rank: LogRank | None

    def sheets(self) -> list[Sheet]:
        return [self._medians(), *self._log_rank(), *self._landmarks()]

    def charts(self) -> list[Chart]:
        drawn = [curve for curve in self.curves if curve.time]
        series = [
            Series(curve.name, curve.time, curve.survival, [*curve.lower], [*curve.upper])
            for curve in drawn[self._has_pooled_curve :]
        ]
        # Nothing is known of the times inside an interval, and a line strays less than a step would.
        return [Chart(self._title, self.time, "survival", "steps" if self.exact else "lines", series)]

    def methods(self) -> str:
        sentences = [
            f"Survival until {self._event} was estimated by the Kaplan-Meier method, with 95% intervals "
            "from Greenwood's variance on the log-log scale."
        ]
        if self.log_rank:
            sentences.append(f"The levels of {self.by} were compared by the log-rank test.")
        if not self.exact:
            sentences.append(
                f"Times of events and of censoring were grouped into intervals of {self.min_count} or more "
                "rows, and taken to be spread evenly within each."
            )
        return " ".join(sentences)

    @property
    def _event(self) -> str:
        return f"{self.event} = {listed(self.event_labels)}"

    @property
    def _title(self) -> str:
        return f"Survival by {self.by}" if self.by else "Survival"

    @property
    def _has_pooled_curve(self) -> bool:
        return len(self.curves) > 1 and self.curves[0].name == ALL

    def _medians(self) -> Sheet:
        rows = [
            [
                curve.name,
                f"{curve.rows:,}",
                "hidden" if curve.events is None else f"{curve.events:,}",
                *self._median(curve),
            ]
            for curve in self.curves
        ]
        notes = [f"The event is {self._event}; other rows are censored."]
        if not self.exact:
            notes.append(
                f"Times are known only as intervals of {self.min_count} or more rows, so medians, curves, "
                "numbers at risk and any test are estimates, and a curve stops before its last few rows."
            )
        headings = [self.by or "", "rows", "events", f"median {self.time}", "95% interval"]
        return Sheet(self._title, headings, rows, notes)

    def _median(self, curve: Curve) -> list[str]:
        if len(curve.time) < 2:
            return [UNKNOWN, UNKNOWN]
        # On intervals a curve stops early, so the rows themselves may yet reach the median.
        beyond = "not reached" if self.exact else f"over {_time(curve.time[-1])}"
        value, lower, upper = (
            beyond if time is None else _time(time) for time in structs.astuple(curve.median)
        )
        return [value, UNKNOWN if curve.median.lower is None else f"{lower} to {upper}"]

    def _log_rank(self) -> list[Sheet]:
        test = self.log_rank
        if test is None:
            return []
        events = {curve.name: curve.events for curve in self.curves}
        rows = [
            [name, "hidden" if events[name] is None else f"{events[name]:,}", f"{expected:,.1f}"]
            for name, expected in zip(test.groups, test.expected, strict=True)
        ]
        p = "< 1e-300" if test.p_value < 1e-300 else f"= {test.p_value:.2g}"
        finding = f"chi-squared = {test.statistic:,.2f}, df = {test.degrees_of_freedom}, p {p}"
        return [Sheet("Log-rank test", [self.by or "", "observed", "expected"], rows, [finding])]

    def _landmarks(self) -> list[Sheet]:
        rows = [
            [
                "" if i else curve.name,
                _time(landmark.time),
                f"under {self.min_count}" if landmark.at_risk is None else f"{landmark.at_risk:,}",
                f"{landmark.survival.value:.3f}",
                f"{landmark.survival.lower:.3f} to {landmark.survival.upper:.3f}",
            ]
            for curve in self.curves
            for i, landmark in enumerate(curve.landmarks)
        ]
        headings = [self.by or "", self.time, "at risk", "survival", "95% interval"]
        return [Sheet("Numbers at risk", headings, rows)]


def _time(time: float) -> str:
    return f"{time:,.0f}" if time >= 1000 else f"{time:.4g}"
