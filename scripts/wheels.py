"""Check that gradmesh installs from wheels alone, with no compiler, on each platform and Python.

python scripts/wheels.py [PLATFORM...]   # needs uv and the package index; docs/platforms.md has the outcome
"""

import itertools
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from uv import find_uv_bin

ROOT = Path(__file__).resolve().parents[1]
REQUIREMENTS = "\n".join(
    tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]
)
UV = find_uv_bin()
PYTHONS = ("3.11", "3.12", "3.13", "3.14", "3.15")
PLATFORMS = (
    "x86_64-manylinux_2_28",
    "aarch64-manylinux_2_28",
    "x86_64-pc-windows-msvc",
    "aarch64-apple-darwin",
    "x86_64-apple-darwin",
)


def fault(platform: str, python: str, pinned: bool) -> str:
    """Why some dependency would have to be compiled; empty if none would.

    pip takes the newest release even if only an older one has a wheel, so the versions are chosen first.
    """
    resolve = [UV, "pip", "compile", "--quiet", "--python-platform", platform, "--python-version", python]
    run = partial(subprocess.run, cwd=ROOT, capture_output=True, text=True)
    done = run([*resolve, "-", *["--constraint", "constraints.txt"] * pinned], input=REQUIREMENTS)
    if done.returncode == 0:
        done = run([*resolve, "-", "--only-binary", ":all:", "--no-deps", "--offline"], input=done.stdout)
    return " ".join(done.stderr.split())[:400] if done.returncode else ""


def main() -> None:
    cases = list(itertools.product(sys.argv[1:] or PLATFORMS, PYTHONS, (False, True)))
    with ThreadPoolExecutor(4) as pool:
        faults = list(pool.map(lambda case: fault(*case), cases))
    for (platform, python, pinned), found in zip(cases, faults, strict=True):
        print(f"{platform:24} {python} {'pinned' if pinned else 'newest'}  {found or 'ok'}")
    sys.exit(any(faults))


if __name__ == "__main__":
    main()
