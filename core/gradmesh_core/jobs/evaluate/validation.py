"""A stored model on the sites' rows: which rows it can score, and what in them it never saw."""

from dataclasses import replace

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.data.columns import is_missing, labels_of, require, unnamed_cells
from gradmesh_core.data.computing import SITE
from gradmesh_core.data.derivation import Derivation
from gradmesh_core.data.encoding import Encoding
from gradmesh_core.data.features import Feature
from gradmesh_core.data.labels import RARE, positions
from gradmesh_core.data.table import Table, key
from gradmesh_core.data.terms import with_terms
from gradmesh_core.errors import InputError, at_site
from gradmesh_core.jobs.cohort import BY_THE_RULES, Cohort, keep_apart_from_earlier_jobs, select_cohort
from gradmesh_core.jobs.context import Job
from gradmesh_core.jobs.evaluate.rows import Scored
from gradmesh_core.jobs.evaluate.scoring import score
from gradmesh_core.jobs.evaluate.screening import screen
from gradmesh_core.jobs.findings import Findings
from gradmesh_core.jobs.model import Model
from gradmesh_core.jobs.stored_model import stored_model
from gradmesh_core.protocol.requests import Routine, Sum
from gradmesh_core.wording import listed, option, rows_of


def validate(job: Job, sites: dict[str, Table]) -> Routine[Findings]:
    model, imputes, where = stored_model(job.spec)
    encoding = model.encoding
    derivation = encoding.derivation
    predictors = derivation.predictors([feature.name for feature in encoding.features])
    definitions, _ = derivation.needed_for([encoding.target, *predictors, *derivation.roles.numeric])
    for name, table in sites.items():
        with at_site(name):
            _check_columns(encoding, table)
    if job.policy.min_count > 1:
        _refuse_target_as_predictor(job, encoding, predictors)
    needed = [encoding.target] if imputes else [encoding.target, *predictors]
    roles = {name: column for name, column in vars(derivation.roles).items() if name != "cluster"}
    with_roles = replace(job, spec=replace(job.spec, **roles))
    cohort = yield from select_cohort(with_roles, sites, needed, definitions)
    notes = yield from _compare_with_training(job, encoding, cohort, predictors)
    if where and not job.spec.where:
        fault = f"the model was fitted where {where:.200}, but all rows are scored; give "
        cohort.warnings.append(fault + option("where") + " to choose the same kind")
    yield from keep_apart_from_earlier_jobs(job, cohort)

    scored = [_scored(model, cohort, name) for name in job.local_sites]
    cohort.tables.clear()
    screened = yield from screen(job, encoding, scored, cohort.min_count)
    lost = sum(screened.lost)
    later = [("a case weight of 0", sum(cohort.rows) - sum(screened.rows) - lost), (BY_THE_RULES, lost)]
    cohort.excluded += [step for step in later if step[1]]
    cohort.rows = screened.rows
    content = yield from score(job, encoding, scored, screened, cohort.min_count)
    return Findings.of(job, cohort, content, notes, screened.warnings(job.mesh.names))


def _scored(model: Model, cohort: Cohort, site: str) -> Scored:
    encoding = model.encoding
    table = cohort.tables[site]
    with at_site(site):
        if terms := encoding.derivation.terms:
            table = with_terms(table, terms, [encoding.target])
        rows = Scored.of(model, table, cohort.prints.get(site))
        if rows.rows:
            model.family.check_target(encoding.target, rows.y)
    return rows


def _check_columns(encoding: Encoding, table: Table) -> None:
    cells = unnamed_cells(table)
    if cells and encoding.cells not in (0, cells):
        fault = f"it has {cells} columns and no header, but the model's files had {encoding.cells}"
        raise InputError(fault + "; keep every column in its place, empty if need be")
    if table.matrix is None and encoding.width > len(table.columns):
        raise InputError(f"there are {len(table.columns):,} columns, but the model has {encoding.width:,}")


def _refuse_target_as_predictor(job: Job, encoding: Encoding, predictors: list[str]) -> None:
    """Such a model could sort all rows but one by their outcome, and so show that one's."""
    both = Derivation([*job.spec.definitions(), *encoding.derivation.definitions])
    read = set(map(key, both.needed_for(predictors)[1]))
    if set(map(key, both.needed_for([encoding.target])[1])) <= read | set(map(str, encoding.kept + 1)):
        fault = f"the model's predictors hold its target, {encoding.target}, which a site's "
        raise InputError(fault + option("min_count") + " does not allow")


def _compare_with_training(
    job: Job, encoding: Encoding, cohort: Cohort, predictors: list[str]
) -> Routine[list[str]]:
    """Leave out rows whose outcome the model does not know, and warn of new levels. Returns notes."""
    names = job.mesh.names
    k = cohort.min_count
    features = _with_levels(encoding)
    new_levels = np.zeros((len(features), len(names)))  # sites say where only if they have K such rows
    counts = np.zeros(len(features) + 1)
    rows = np.zeros(len(names))
    for name, node in zip(job.local_sites, job.local_nodes, strict=True):
        with at_site(name):
            is_known = ~np.isnan(encoding.targets(cohort.tables[name]))
            _check_outcomes(encoding, is_known, k)
            cohort.keep(name, is_known)
            table = cohort.tables[name]
            unseen = [_unseen(encoding, feature, table, k) for feature in features]
            gaps = np.any([is_missing(require(table, column)) for column in predictors], axis=0)
        new_levels[:, node] = np.greater_equal(unseen, k)
        counts += np.append(unseen, np.count_nonzero(gaps))
        rows[node] = table.rows
    new_levels, (*unseen, filled), rows = yield Sum(new_levels[None], counts[None], rows[None])
    if unknown := sum(cohort.rows) - int(rows.sum()):
        cohort.excluded.append((f"a label of {encoding.target} that the model lacks", unknown))
        fault = f"{encoding.target} has a label that the model lacks in {rows_of(unknown, k)}"
        cohort.warnings.append(fault + ", which cannot be scored")
    cohort.rows = rows.astype(int).tolist()
    for feature, count, flags in zip(features, unseen, new_levels, strict=True):
        if count:
            where = f" (at {listed([names[node] for node in np.flatnonzero(flags)])})" * bool(flags.any())
            taken = "a rare one" if RARE in _known(feature) else "the baseline"
            fault = f"{feature.name} has a level that the model lacks in {rows_of(int(count), k)}{where}"
            cohort.warnings.append(f"{fault}; it is scored as {taken}")
    return [f"missing cells in {rows_of(int(filled), k)} were filled as in the model's fit"] if filled else []


def _check_outcomes(encoding: Encoding, is_known: Array, k: int) -> None:
    unknown = np.count_nonzero(~is_known)
    if unknown >= k and 4 * unknown > len(is_known):
        fault = f"many rows have none of the model's labels of {encoding.target} ({listed(encoding.labels)})"
        raise InputError(fault + "; code it as the training rows did, as with " + option("define"))


def _with_levels(encoding: Encoding) -> list[Feature]:
    coded = [coding.feature for term in encoding.derivation.terms for coding in term.codings]
    return list({each.name: each for each in coded or encoding.features if each.levels is not None}.values())


def _known(feature: Feature) -> list[str]:
    return [*(feature.levels or ()), *feature.baselines]


def _unseen(encoding: Encoding, feature: Feature, table: Table, k: int) -> int:
    """The rows with a level that the fit did not name."""
    found = positions(labels_of(table, feature.name), _known(feature), -1, 0, feature.matching)
    count = int(np.count_nonzero(found < 0))
    if count >= k and is_of_site(encoding, feature.name):
        raise InputError(
            f"the model has a term for each of its own sites ({listed(_known(feature))}), and none for this "
            "one; fit it without site, or choose one of them with " + option("define") + " 'site = \"NAME\"'"
        )
    return count


def is_of_site(encoding: Encoding, column: str) -> bool:
    """Whether the column follows from the site's name alone."""
    return list(map(key, encoding.derivation.needed_for([column])[1])) == [SITE]
