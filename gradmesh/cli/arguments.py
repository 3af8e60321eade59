"""Arguments that several commands share."""

import argparse
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

from gradmesh_core.errors import InputError
from gradmesh_core.jobs.options import Parser, several, text, whole
from gradmesh_core.jobs.spec import LOCAL, Spec
from gradmesh_core.wording import option

Commands: TypeAlias = "argparse._SubParsersAction[Any]"

WITH_COMMAS = (
    "positive",
    "drop",
    "categorical",
    "baseline",
    "na",
    "as_is",
    "columns",
)  # these may repeat too
REPEATED = ("where", "define", "levels")  # a value of these may itself hold commas


def command(
    commands: Commands, name: str, run: Callable[[argparse.Namespace], None]
) -> argparse.ArgumentParser:
    """The first line of `run`'s docstring is the summary, and the whole is the command's help."""
    about = re.sub(r"(?m)^    ", "", run.__doc__ or "")
    summary = about.partition("\n")[0].rstrip(".")
    parser: argparse.ArgumentParser = commands.add_parser(
        name,
        help=summary[:1].lower() + summary[1:],
        description=about,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.set_defaults(run=run)
    return parser


def typed(parse: Parser) -> Callable[[str], Any]:
    def convert(given: str) -> Any:
        try:
            return parse(given)
        except ValueError as error:
            raise argparse.ArgumentTypeError(f"it takes {error}, not {given!r}") from None

    return convert


count = typed(whole(1))


def add_job_options(parser: argparse.ArgumentParser, *, local: bool, kind: str = "fit") -> None:
    """One argument for each option of this kind of job. One that is not given stays None."""
    parser.add_argument(
        "--config", metavar="TOML", type=Path, help="job options from a file; those typed win"
    )
    parser._negative_number_matcher = re.compile(r"-\.?\d")  # so that `--positive -1,2` is a value
    groups: dict[str, Any] = {}
    for item in Spec.options(kind):
        about = item.metadata
        if about["group"] == LOCAL and not local:
            continue
        if about["group"] not in groups:
            groups[about["group"]] = parser.add_argument_group(about["group"])
        group = groups[about["group"]]
        if isinstance(item.default, bool):
            flag = str(option(item.name, off=item.default))
            group.add_argument(
                flag, dest=item.name, action="store_const", const=not item.default, help=about["help"]
            )
            continue
        show_default = item.default and item.default != "auto" and isinstance(item.default, str | int | float)
        group.add_argument(
            str(option(item.name)),
            metavar=about["metavar"],
            action="append" if item.name in (*WITH_COMMAS, *REPEATED) else "store",
            help=about["help"] + (f" (default: {item.default})" if show_default else ""),
        )


def job_options(args: argparse.Namespace, kind: str = "fit") -> dict[str, Any]:
    given = {item.name: getattr(args, item.name, None) for item in Spec.options(kind)}
    return {
        name: ",".join(value) if value and name in WITH_COMMAS else value for name, value in given.items()
    }


def add_outputs(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("output")
    group.add_argument(
        "--out", metavar="FILE", type=Path, help="write the model here, for `gradmesh predict`"
    )
    group.add_argument("--json", action="store_true", help="print the result as JSON, and nothing else")
    group.add_argument("--trace", metavar="FILE", type=Path, help="write the measures at each check as CSV")
    group.add_argument("--plot", metavar="FILE", type=Path, help="draw them, as PNG, SVG or PDF")
    group.add_argument("--quiet", action="store_true", help="show no progress")


def check_outputs(outputs: list[Path | None], inputs: list[Path | None]) -> None:
    """Before any work: each output can be written, and would replace no input or other output."""
    taken = {path.resolve() for path in inputs if path}
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise InputError(f"{path} is also an input or another output; choose another name")
        if not os.access(path.parent, os.W_OK) or not path.parent.is_dir():
            raise InputError(f"cannot write {path}: its folder does not exist, or is not writable")
        if path.exists() and not path.is_file():
            raise InputError(f"cannot write {path}: it is not a plain file")
        taken.add(path.resolve())


def setting(parser: Any, flag: str, help: str, *, required: bool = False, **options: Any) -> None:
    """A service option, which also comes from its GRADMESH_* variable."""
    variable = "GRADMESH_" + flag.removeprefix("--").replace("-", "_").upper()
    if value := os.environ.get(variable):
        if options.get("action") in ("store_true", argparse.BooleanOptionalAction):
            if value.lower() not in ("1", "true", "yes", "on", "0", "false", "no", "off"):
                raise InputError(f"{variable} must be true or false, not {value!r}")
            options["default"] = value.lower() in ("1", "true", "yes", "on")
        else:
            options["default"] = value.split(",") if options.get("action") == "append" else value
    parser.add_argument(flag, help=f"{help} [{variable}]", required=required and not value, **options)


def add_connection(parser: Any, role: str, required: bool = True) -> None:
    about = f"this {role}'s file from `gradmesh certs`"
    setting(parser, "--identity", about, metavar="PEM", type=Path, required=required)
    if role != "orchestrator":
        setting(parser, "--orchestrator", "the orchestrator's address", metavar="H:P", required=required)


def add_sites(parser: Any) -> None:
    parser.add_argument(
        "--agents", metavar="N", type=count, help="wait for N agents; places go in name order"
    )
    parser.add_argument(
        "--sites", metavar="A,B", type=typed(several(text)), help="or for these, in this order"
    )
