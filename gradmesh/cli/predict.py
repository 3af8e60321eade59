"""`gradmesh predict`."""

import argparse
import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from gradmesh.cli.arguments import Commands, check_outputs, command
from gradmesh.cli.shell import write_data
from gradmesh.present.text import say
from gradmesh_core.errors import InputError
from gradmesh_core.wording import printable

if TYPE_CHECKING:
    from gradmesh_core.arrays import Array
    from gradmesh_core.jobs.model import Model


def register(commands: Commands) -> None:
    parser = command(commands, "predict", _predict)
    parser.add_argument("model", metavar="MODEL", type=Path, help="a file from --out")
    parser.add_argument("file", metavar="FILE", type=Path, help="rows with the model's columns, in any order")
    parser.add_argument("--out", metavar="CSV", type=Path, help="write the predictions here")
    parser.add_argument(
        "--json", action="store_true", help="print the scores as JSON, in place of predictions"
    )


def _predict(args: argparse.Namespace) -> None:
    """Write a model's predictions as CSV, and score them if the file has the target.

    There is one line for each row, in the file's order. A missing cell is filled as in
    training, and a level that training never saw counts as a rare one. A model with an
    exposure or an offset needs those columns too. The scores count each row once. A cox
    model's hazard is relative to that of a row of the same site whose columns are all 0.
    """
    import numpy as np

    from gradmesh.present.spreadsheet import write_csv
    from gradmesh.present.summary import named_numbers
    from gradmesh_core.data.readers import read
    from gradmesh_core.jobs.result import Result

    check_outputs([args.out], [args.model, args.file])
    model = Result.load(args.model).model
    if model is None:
        raise InputError(f"{args.model} holds the minimum of an objective, not a model of columns")
    encoding = model.encoding
    table = read(args.file, **model.reading)
    try:
        has_target = model.has_target(table)
        table = model.derived(table, [encoding.target] * has_target)
        scores = model.scores(table)
        metrics = model.judge(table, scores) if has_target else {}
    except InputError as error:
        raise InputError(f"{args.file}: " + error.message, error.private) from None

    columns = _prediction_columns(model, model.means(scores))
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    if args.out:
        write_csv(args.out, columns, rows)
    if args.json:
        print(json.dumps({name: value for name, value in metrics.items() if np.isfinite(value)}))
    elif not args.out:
        _print_csv(columns, rows)
    if metrics and not args.json:
        say(f"scores: {named_numbers(metrics)}")
    if has_target and (unscored := int(np.isnan(encoding.targets(table)).sum())):
        say(f"{unscored:,} rows are not scored: their {printable(encoding.target)} is missing or a new label")
    if unknown := int(np.isnan(scores[0]).sum()):
        say(f"there is no prediction for {unknown:,} of the rows, as the exposure or offset is missing")


def _print_csv(header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    """A file or a pipe gets the exact labels. A terminal would obey any control character in them."""
    from gradmesh.present.spreadsheet import csv_text

    if sys.stdout.isatty():
        shown = ([printable(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
        sys.stdout.write(csv_text(map(printable, header), shown))
    else:
        write_data(csv_text(header, rows))


def _prediction_columns(model: "Model", means: "Array") -> dict[str, "Array"]:
    """Each row's expected target; or its likeliest label, and the probabilities of the classes."""
    import numpy as np

    from gradmesh.present.spreadsheet import spreadsheet_text

    if not model.classes:
        return {"relative_hazard" if model.encoding.family == "cox" else "prediction": means}
    labels = np.array([spreadsheet_text(label) for label in model.classes])
    columns = {"prediction": labels[means.argmax(axis=1)]}
    if model.family.binary:
        return columns | {"probability": means[:, 1]}
    return columns | {f"probability_{label}": means[:, k] for k, label in enumerate(model.classes)}
