"""The networks that a site keeps."""

import os
import shutil

import numpy as np

from gradmesh_agent.models import KEPT, StoredModels
from support import ROOT

NAME = "a" * 64


def test_a_file_of_version_1_opens_and_a_damaged_one_counts_as_absent(tmp_path):
    (tmp_path / "models").mkdir()
    file = shutil.copy(ROOT / "tests/stored/network-1.npz", tmp_path / "models" / f"{NAME}.npz")
    assert StoredModels(tmp_path).get(NAME).tolist() == [1.5, -2.0]
    os.truncate(file, 100)
    assert StoredModels(tmp_path).get(NAME) is None


def test_only_the_newest_are_kept(tmp_path):
    models = StoredModels(tmp_path)
    names = [f"{99 - age:064}" for age in range(KEPT + 2)]
    for second, name in enumerate(names):
        models[name] = np.zeros(1)
        os.utime(tmp_path / "models" / f"{name}.npz", (second, second))
    assert [name for name in names if models.get(name) is not None] == names[2:]
