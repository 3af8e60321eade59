"""One target under atheris. It goes on past a find, and keeps the first input that fails at each place."""

import os
import random
import resource
import signal
import sys
import tempfile
import time
import traceback
import warnings
from collections import deque
from importlib import import_module
from pathlib import Path
from types import ModuleType

import atheris

FOUND = Path(__file__).parent / "found"
INPUT_SECONDS = 5  # of CPU time
MEMORY = 1 << 30  # beyond what the imports take
LONGEST_ERROR = 1_000  # characters
PACKAGES = ["gradmesh", "gradmesh_core", "gradmesh_proto"]


class TooSlow(BaseException):
    """Not an Exception, so that no parser takes it for a fault of its input."""


class Run:
    def __init__(self, name: str, target: ModuleType, seconds: int) -> None:
        self.name = name
        self.target = target
        self.deadline = time.process_time() + seconds
        self.executions = 0
        self.refused = 0
        self.finds: set[str] = set()
        self.accepted: deque[bytes] = deque(maxlen=200)

    def execute(self, data: bytes) -> None:
        self.executions += 1
        signal.setitimer(signal.ITIMER_PROF, INPUT_SECONDS)
        try:
            self._check(data)
        except (Exception, TooSlow) as error:
            self._keep(data, error)
        signal.setitimer(signal.ITIMER_PROF, 0)
        if time.process_time() > self.deadline:
            counts = f"{self.executions:,} executions, {self.refused:,} refused, {len(self.finds)} finds"
            print(f"{self.name}: {counts}", flush=True)
            os._exit(bool(self.finds))

    def _check(self, data: bytes) -> None:
        from gradmesh_core.errors import InputError

        try:
            self.target.check(data)
            self.accepted.append(data)
        except InputError as error:
            self.refused += 1
            if len(str(error)) > LONGEST_ERROR:
                raise

    def _keep(self, data: bytes, error: BaseException) -> None:
        frames = traceback.extract_tb(error.__traceback__)
        ours = [frame for frame in frames if "site-packages" not in frame.filename]
        frame = [frame for frame in ours if not frame.filename.startswith(sys.base_prefix + "/lib")][-1]
        place = f"{type(error).__name__}-{Path(frame.filename).stem}-{frame.lineno}"
        if place not in self.finds:
            self.finds.add(place)
            path = FOUND / f"{self.name}-{place}"
            path.write_bytes(data)
            print(f"{path}: {str(error)!a:.200}", flush=True)


def _too_slow(*_: object) -> None:
    raise TooSlow(f"over {INPUT_SECONDS} s")


def _cap_memory() -> None:
    mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (mapped + MEMORY, mapped + MEMORY))


def main(name: str, seconds: int) -> None:
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    FOUND.mkdir(exist_ok=True)
    corpus = FOUND / f"{name}-corpus"  # it stays, so that each run starts where the last one ended
    corpus.mkdir(exist_ok=True)
    scratch = FOUND / "scratch"
    scratch.mkdir(exist_ok=True)
    tempfile.tempdir = str(scratch)
    # libFuzzer's progress, and the report of any crash in compiled code, go to the log.
    os.dup2(os.open(FOUND / f"{name}.log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), sys.stderr.fileno())
    print(f"{name}: {seconds} s; the log is {FOUND / name}.log", flush=True)
    with atheris.instrument_imports(include=PACKAGES, enable_loader_override=False):
        target = import_module(f"fuzz.{name}")
        seeds = target.seeds()
        for number, seed in enumerate(seeds):
            (corpus / f"seed-{number}").write_bytes(seed)
            target.check(seed)  # which also imports what the parser imports late

    run = Run(name, target, seconds)

    def mutate(data: bytes, most: int, seed: int) -> bytes:
        rng = random.Random(seed)
        # Most of libFuzzer's corpus is refused at its first fault, which would hide any second one.
        data = rng.choice(rng.choice([[data], seeds, run.accepted or seeds]))
        if hasattr(target, "mutate") and rng.random() < 0.8:
            return target.mutate(data, rng)[:most]
        return atheris.Mutate(data, most)

    warnings.simplefilter("error", RuntimeWarning)  # NumPy's would reach the user's terminal
    signal.signal(signal.SIGPROF, _too_slow)
    _cap_memory()
    flags = [f"-artifact_prefix={FOUND / name}-", "-max_len=65536", "-timeout=120", str(corpus)]
    atheris.Setup([name, *flags], run.execute, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
