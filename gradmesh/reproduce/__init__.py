"""The talk's experiments, run through the simulator. Each gives a figure, and claims that can fail."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from gradmesh.present.figures import save
from gradmesh.reproduce import finite, online, regression
from gradmesh.reproduce.claims import Outcome, Report
from gradmesh.reproduce.rows import Rows, generated_rows, read_rows
from gradmesh_core.errors import InputError

__all__ = ["reproduce"]


def experiments(rows: Rows) -> dict[str, Callable[[], Outcome]]:
    return {
        "local": regression.local,
        "dgd": regression.dgd,
        "tracking": regression.tracking,
        "line": regression.line,
        "floor": online.floor,
        "decay": online.decay,
        "bound": online.bound,
        "variance": partial(finite.variance, rows),
        "speedup": partial(finite.speedup, rows),
        "sarah": partial(finite.sarah, rows),
    }


def reproduce(out: Path, only: str = "", data: Path | None = None) -> Iterator[Report]:
    """Run the experiments named in `only`, or all, and write each one's figure into `out`."""
    known = experiments(generated_rows() if data is None else read_rows(data))
    names = dict.fromkeys(name.strip() for name in only.split(",") if name.strip()) or known
    for name in names:
        if name not in known:
            raise InputError(f"there is no experiment {name!r:.60}; choose from {', '.join(known)}")
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {out}: {error.strerror}") from error
    for name in names:
        figure, claims = known[name]()
        path = out / f"{name}.png"
        save(figure, path)
        yield Report(name, figure.get_suptitle(), path, claims)
