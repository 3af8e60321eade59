"""`gradmesh predict`."""

import argparse
import csv
import io
import json
import sys
from pathlib import Path

from gradmesh.cli.arguments import Commands, check_outputs, command
from gradmesh.cli.output import say
from gradmesh_core.errors import InputError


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
    training, and a level that training never saw counts as a rare one.
    """
    import numpy as np

    from gradmesh.present.summary import figures, spreadsheet_text
    from gradmesh_core.data.columns import find
    from gradmesh_core.data.readers import read
    from gradmesh_core.files import atomic
    from gradmesh_core.jobs.result import Result

    check_outputs([args.out], [args.model, args.file])
    model = Result.load(args.model).model
    if model is None:
        raise InputError(f"{args.model} holds the minimum of an objective, not a model of columns")
    encoding = model.encoding
    table = read(args.file, named=[encoding.target, *(feature.name for feature in encoding.features)])
    try:
        scores = model.scores(table)
        judged = {} if find(table, encoding.target) is None else model.judge(table, scores)
    except InputError as error:
        raise InputError(f"{args.file}: {error}", error.private) from None

    means, classes = model.means(scores), model.classes
    columns = {"prediction": means}
    if classes:
        columns = {"prediction": np.array(list(map(spreadsheet_text, classes)))[means.argmax(axis=1)]}
        shown = (
            {"probability": 1}
            if encoding.family == "logistic"
            else {f"probability_{c}": k for k, c in enumerate(classes)}
        )
        columns |= {name: means[:, k] for name, k in shown.items()}
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows(zip(*(column.tolist() for column in columns.values()), strict=True))
    if args.out:
        with atomic(args.out) as file:
            file.write(text.getvalue().encode())
    if args.json:
        print(json.dumps({name: value for name, value in judged.items() if np.isfinite(value)}))
    elif not args.out:
        sys.stdout.write(text.getvalue())
    if judged and not args.json:
        say(f"scores: {figures(judged)}")
    if find(table, encoding.target) is not None and (unscored := table.rows - judged.get("rows", 0)):
        say(f"{unscored:,} rows are not scored: their {encoding.target} is missing or a new label")
