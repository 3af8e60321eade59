"""from launch to the first round with 8 agents, and the cost of `--help` and of `import`"""

import sys
from pathlib import Path

from benchmarks import jobs
from benchmarks.harness import GRADMESH, gradmesh, medians, mpi, ratio, wall


def run(folder: Path) -> None:
    files = jobs.npz_files(folder)

    def ours(*options: object) -> float:
        result = gradmesh("fit", *files, *jobs.tracking(1), *options)
        return result["wall"] - result["seconds"]  # our shutdown is counted too

    contenders = {
        "gradmesh": ours,
        "gradmesh, one process an agent": lambda: ours("--processes", 8),
        "DISROPT": lambda: mpi("disropt", files, step=jobs.STEP, ridge=jobs.L2, iterations=1)["launch"],
    }
    default, _, disropt = medians(contenders, "s").values()
    ratio("launch, over DISROPT's", default / disropt, 0.5, at_most=True)
    contenders = {
        "gradmesh --help": lambda: wall(*GRADMESH, "--help"),
        "import gradmesh": lambda: wall(sys.executable, "-c", "import gradmesh"),
        "import numpy": lambda: wall(sys.executable, "-c", "import numpy"),
    }
    *ours_both, numpy = medians(contenders, "s", 15).values()
    ratio("the slower of the two, over NumPy's import", max(ours_both) / numpy, 1.5, at_most=True)
