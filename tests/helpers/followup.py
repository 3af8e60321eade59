"""The survival data that lifelines bundles, as sites; and its fit of the pooled rows."""

import numpy as np
import pandas as pd
from lifelines import CoxPHFitter, datasets

OUTCOME = {"time": "time", "event": "event"}


def lung():
    """Its own 18 institutions."""
    frame = datasets.load_lung().rename(columns={"status": "event", "ph.ecog": "ecog"})
    frame = frame[["inst", "time", "event", "age", "sex", "ecog"]].dropna()
    return frame.assign(site=frame.pop("inst").astype(int)).reset_index(drop=True)


def rossi():
    frame = datasets.load_rossi().rename(columns={"week": "time", "arrest": "event"})
    return frame.assign(site=np.arange(len(frame)) % 3)


def gbsg2():
    frame = datasets.load_gbsg2().rename(columns={"cens": "event"})
    return frame.assign(site=np.arange(len(frame)) % 4)


def simulated(rows=300, seed=0, sites=3):
    """With no tied times."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"a": rng.normal(size=rows), "b": rng.normal(50, 10, rows)})
    frame["site"] = np.arange(rows) % sites
    lasts = rng.exponential(np.exp(-0.5 * frame.a + 0.02 * frame.b + frame.site))
    followed = rng.exponential(20, rows)
    return frame.assign(time=np.minimum(lasts, followed), event=(lasts < followed).astype(int))


def sites(frame):
    return {f"s{site}": part.drop(columns="site") for site, part in frame.groupby("site")}


def with_indicators(frame):
    return pd.get_dummies(frame, prefix_sep="=", drop_first=True, dtype=float)


def by_lifelines(frame, **options):
    exact = {"precision": 1e-12, "r_precision": 1e-16}
    return CoxPHFitter().fit(
        with_indicators(frame), "time", "event", strata="site", fit_options=exact, **options
    )
