"""The talk's experiments, run through the simulator. Each gives a figure, and claims that can fail."""

from collections.abc import Iterator
from pathlib import Path

from gradmesh.present.figures import save
from gradmesh.reproduce.catalogue import EXPERIMENTS, UNTESTED
from gradmesh.reproduce.claims import Report
from gradmesh.reproduce.rows import generated_rows, read_rows
from gradmesh.reproduce.runs import Runner
from gradmesh_core.errors import InputError

__all__ = ["UNTESTED", "reproduce"]


def reproduce(out: Path, only: str = "", data: Path | None = None) -> Iterator[Report]:
    """Run the experiments named in `only`, or all, and write each one's figure into `out`."""
    runner = Runner(generated_rows() if data is None else read_rows(data))
    names = dict.fromkeys(name.strip() for name in only.split(",") if name.strip()) or EXPERIMENTS
    for name in names:
        if name not in EXPERIMENTS:
            raise InputError(f"there is no experiment {name!r:.60}; choose from {', '.join(EXPERIMENTS)}")
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {out}: {error.strerror}") from error
    for name in names:
        figure, claims = EXPERIMENTS[name].run(runner)
        path = out / f"{name}.png"
        save(figure, path)
        yield Report(name, figure.get_suptitle(), path, claims)
