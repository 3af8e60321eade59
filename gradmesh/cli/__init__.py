"""The `gradmesh` command. Each module here registers its commands, and imports what they need when run."""

import argparse
import json
import os
import re
import signal
import sys
from importlib import import_module
from typing import NoReturn

from gradmesh.cli import shell
from gradmesh.errors import with_detail
from gradmesh_core import VERSION
from gradmesh_core.errors import ConvergenceError, GradmeshError, InputError, out_of_memory
from gradmesh_core.wording import printable

COMMANDS = (
    "demo",
    "local",
    "study",
    "write_up",
    "predict",
    "certs",
    "services",
    "approvals",
    "operate",
    "doctor",
    "sweep",
    "reproduce",
)
# A database's URL may hold a password, and argparse quotes what it cannot use. `C:/data` is no URL.
URL = re.compile(r"(?<!\S)(?![A-Za-z]:[\\/]\w)\S*(?::/|:\S*@|password=)\S*")
CLOSED_PIPE = 141  # the exit code that a shell gives for SIGPIPE
ABOUT = """Fit one model across sites that cannot pool their data. Start with `gradmesh demo`.

Exit codes: 0 converged or completed; 2 bad input or options; 3 diverged or not
converged; 4 network, certificate or lost site. Only 0 writes a model."""


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        message = URL.sub("(a URL)", message)
        raise InputError(f"{message}; see `{self.prog} --help`")


def parser() -> Parser:
    top = Parser(prog="gradmesh", description=ABOUT, formatter_class=argparse.RawDescriptionHelpFormatter)
    top.add_argument("--version", action="version", version=f"gradmesh {VERSION}")
    commands = top.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in COMMANDS:
        import_module(f"{__name__}.{module}").register(commands)
    return top


def main(arguments: list[str] | None = None) -> NoReturn:
    args = argparse.Namespace()
    shell.write_any_text()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    try:
        args = parser().parse_args(arguments if arguments is not None else sys.argv[1:] or ["--help"])
        shell.expand_paths(args)
        args.run(args)
        sys.stdout.flush()
    except GradmeshError as error:
        _fail(error, args)
    except MemoryError:
        _fail(out_of_memory("the command"), args)
    except KeyboardInterrupt:
        print("gradmesh: interrupted", file=sys.stderr)
        sys.exit(128 + signal.SIGINT)
    except OSError as error:
        if shell.is_closed_pipe(error):  # as in `gradmesh predict ... | head`
            os._exit(CLOSED_PIPE)
        raise
    sys.exit(0)


def _fail(error: GradmeshError, args: argparse.Namespace) -> NoReturn:
    # A run that did not converge has printed its result as JSON already.
    if getattr(args, "json", False) and not isinstance(error, ConvergenceError):
        print(json.dumps({"status": getattr(args, "ended_as", "failed"), "error": str(error)}))
    print("gradmesh:", printable(with_detail(error)), file=sys.stderr)
    sys.exit(error.exit_code)
