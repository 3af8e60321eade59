"""A plug-in objective that misbehaves once. `DATA.orders` holds "HOW N": at its Nth gradient, do that."""

import ctypes
import itertools
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np


def spin():
    while True:
        pass


def start_a_program():
    subprocess.run([sys.executable, "-c", "import time; time.sleep(1000)"])


WAYS = {
    "spin": spin,
    "sleep": lambda: time.sleep(1000),
    "hold-the-gil": lambda: sum(itertools.repeat(0)),
    "hold-the-gil-a-while": lambda: ctypes.PyDLL(None).sleep(6),
    "start-a-program": start_a_program,
    "allocate": lambda: np.ones(2**32),
    "be-killed": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "segfault": lambda: ctypes.string_at(0),
    "exit": lambda: os._exit(0),
}


class Unruly:
    start = np.zeros(3)
    rows = 10

    def __init__(self, data):
        self.orders = Path(data).with_suffix(".orders")
        self.how, self.at = self.orders.read_text().split() if self.orders.exists() else ("", "-1")
        self.calls = 0
        self.misbehave_if_due()

    def misbehave_if_due(self):
        if self.calls == int(self.at):
            with self.orders.with_suffix(".done").open("a") as file:
                file.write(".")
            WAYS[self.how]()

    def value(self, x):
        return np.square(x - 1).sum() / 2

    def gradient(self, x, sample=None):
        self.calls += 1
        self.misbehave_if_due()
        return x - 1
