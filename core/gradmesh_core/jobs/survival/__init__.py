"""Kaplan-Meier curves and the log-rank test.

The sites agree on the groups, and then on two histograms for each: the times of its events, and those of its
censored rows. No row is in two bins, and no bin has under K rows. Every curve and number at risk is worked
out from these bins alone, so no subtraction among them can give a smaller count.
"""

from dataclasses import replace

from gradmesh_core.data.table import Table, key
from gradmesh_core.errors import InputError
from gradmesh_core.jobs.cohort import guarded_cohort
from gradmesh_core.jobs.context import Job
from gradmesh_core.jobs.findings import Findings
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.jobs.survival.content import ALL, Curve, Survival
from gradmesh_core.jobs.survival.estimates import FollowUp, kaplan_meier, round_times
from gradmesh_core.jobs.survival.exact_times import exact_histograms
from gradmesh_core.jobs.survival.groups import Group, Grouping, agree_on_groups
from gradmesh_core.jobs.survival.intervals import coarse_histograms
from gradmesh_core.jobs.survival.log_rank import log_rank
from gradmesh_core.protocol.requests import Routine
from gradmesh_core.wording import listed, option

CONTENT = Survival
FEW_STEPS = 4  # in a curve on intervals, under which it is only a sketch


def run(job: Job, sites: dict[str, Table]) -> Routine[Findings]:
    spec = job.spec
    time, event = _time_and_event(spec)
    # Agreeing on the event's labels checks that column, and with `positive` in mind.
    unscreened = replace(job, spec=replace(spec, as_is=(*spec.as_is, event)))
    cohort = yield from guarded_cohort(unscreened, sites, [event, *filter(None, [spec.by])])
    grouping = yield from agree_on_groups(job, cohort, event)
    k = grouping.min_count

    exact = (yield from exact_histograms(grouping.series)) if k == 1 else None
    histograms = exact or (yield from coarse_histograms(grouping.series, k, cohort.min_count))
    drawn = [group.name for group in grouping.groups if group.has_curve]
    follow_ups = list(map(FollowUp, histograms[::2], histograms[1::2]))
    test = yield from log_rank(drawn, follow_ups, grouping.series, k, is_exact=bool(exact))
    content = Survival(
        time=time,
        event=event,
        event_labels=grouping.event_labels,
        by=spec.by,
        min_count=k,
        exact=bool(exact),
        curves=_curves(grouping, follow_ups, is_exact=bool(exact)),
        log_rank=test,
    )
    warnings = [warning for warning in grouping.warnings if warning not in cohort.warnings]
    return Findings.of(job, cohort, content, grouping.notes, [*warnings, *_sketches(content)])


def _time_and_event(spec: Spec) -> tuple[str, str]:
    if not (spec.time and spec.event):
        wanted = option("time") + ", the column of follow-up times, and " + option("event")
        raise InputError("give " + wanted + ", the column that says whether the event happened then")
    named = [key(name) for name in (spec.time, spec.event, spec.by) if name]
    if len(set(named)) < len(named):
        options = option("time") + ", " + option("event") + " and " + option("by")
        raise InputError(options + " must name different columns")
    for name in spec.levels:
        if key(name) != key(spec.by or ""):
            raise InputError(option("levels") + " is for the column in " + option("by") + f", not for {name}")
    return spec.time, spec.event


def _curves(grouping: Grouping, follow_ups: list[FollowUp], is_exact: bool) -> list[Curve]:
    """One for each group. The curve of all rows comes first, if every group has a part in it."""
    groups = grouping.groups
    remaining = iter(follow_ups)
    parts = [(group, [next(remaining)] if group.has_curve else []) for group in groups]
    if 1 < len(groups) == len(follow_ups):
        events = [group.events for group in groups]
        known = None if None in events else sum(filter(None, events))
        parts.insert(0, (Group(ALL, sum(group.rows for group in groups), known, True), follow_ups))
    times = round_times(follow_ups)
    return [
        kaplan_meier(Curve(group.name, group.rows, group.events), own, times, grouping.min_count, is_exact)
        for group, own in parts
    ]


def _sketches(content: Survival) -> list[str]:
    names = [curve.name for curve in content.curves if 0 < len(curve.time) <= FEW_STEPS]
    if content.exact or not names:
        return []
    return [f"under {FEW_STEPS} intervals can be shown for {listed(names)}, so those estimates are rough"]
