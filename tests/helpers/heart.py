"""The four heart hospitals as data frames."""

import pandas as pd

from support import data

SITES = ("cleveland", "hungarian", "switzerland", "va")


def hospitals(keep_num=False):
    """By name. Each also has `disease`, which is 1 where `num` is above 0."""
    frames = {}
    for name in SITES:
        path = data(f"heart-disease/processed.{name}.data")
        frame = pd.read_csv(path, skipinitialspace=True, na_values="?")
        frames[name] = frame.assign(disease=(frame.num > 0).astype(int)).drop(
            columns=[] if keep_num else "num"
        )
    return frames


def together(frames):
    """The pooled rows, with each one's `site`."""
    return pd.concat([frame.assign(site=name) for name, frame in frames.items()], ignore_index=True)
