"""Run each target in a process of its own, as libFuzzer never returns."""

import argparse
import subprocess
import sys
from importlib import import_module
from pathlib import Path

SHARED = ("engine", "edits", "samples")
TARGETS = sorted(path.stem for path in Path(__file__).parent.glob("[a-z]*.py") if path.stem not in SHARED)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m fuzz")
    parser.add_argument("only", nargs="?", choices=TARGETS, help="one target (default: all)")
    parser.add_argument("--seconds", type=int, default=60, help="of CPU time for each target")
    parser.add_argument("--replay", type=Path, metavar="FILE", help="give the target this one input")
    args = parser.parse_args()
    if args.replay:
        if not args.only:
            parser.error("--replay needs the target's name")
        import_module(f"fuzz.{args.only}").check(args.replay.read_bytes())
        return
    names = [args.only] if args.only else TARGETS
    runs = [subprocess.run([sys.executable, "-m", "fuzz.engine", name, str(args.seconds)]) for name in names]
    sys.exit(any(run.returncode for run in runs))


main()
