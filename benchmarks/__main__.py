import os
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from gradmesh.local.cores import BLAS_THREADS

PARTS = (
    "rounds",
    "launch",
    "answer",
    "large",
    "files",
    "study",
    "simulator",
    "memory",
    "scale",
    "reading",
    "survey",
)


def main() -> None:
    # Before NumPy and polars load, and for every contender.
    os.environ.update(dict.fromkeys((*BLAS_THREADS, "POLARS_MAX_THREADS"), "1"))
    if unknown := set(sys.argv[1:]) - set(PARTS):
        sys.exit(f"there is no part {unknown.pop()}; choose from {', '.join(PARTS)}")
    for part in sys.argv[1:] or PARTS:
        module = import_module(f"benchmarks.{part}")
        print(f"\n== {part}: {module.__doc__}", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            module.run(Path(folder))


main()
