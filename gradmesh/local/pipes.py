"""Starting a Python program with a two-way pipe to it, which multiprocessing can wait on.

multiprocessing itself would fork the caller's threads, or run the caller's script again.
"""

import multiprocessing
import os
import subprocess
import sys
from collections.abc import Mapping
from multiprocessing.connection import wait
from typing import Any, TypeAlias

if sys.platform == "win32":
    from multiprocessing.connection import PipeConnection as _Connection
else:
    from multiprocessing.connection import Connection as _Connection

Pipe: TypeAlias = _Connection
CLOSED = (EOFError, OSError)  # what a pipe raises once its other end has gone


def start(code: str, argument: str, environment: Mapping[str, str]) -> tuple["subprocess.Popen[bytes]", Pipe]:
    """Run `code`, out of the reach of Ctrl-C. It finds `argument` in sys.argv[1], and calls `to_parent`."""
    ours, theirs = multiprocessing.Pipe()
    with theirs:
        handle = theirs.fileno()
        apart: dict[str, Any]
        if sys.platform == "win32":
            os.set_handle_inheritable(handle, True)
            inherited = subprocess.STARTUPINFO(lpAttributeList={"handle_list": [handle]})
            apart = {"startupinfo": inherited, "creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
        else:
            apart = {"pass_fds": [handle], "start_new_session": True}
        command = [sys.executable, "-P", "-c", code, argument, str(handle)]
        return subprocess.Popen(command, stdin=subprocess.DEVNULL, env=environment, **apart), ours


def to_parent() -> Pipe:
    """In a program that `start` started, its end of the pipe. What it prints goes to standard error."""
    os.dup2(2, 1)
    return Pipe(int(sys.argv[2]))


def has_news(pipe: Pipe) -> bool:
    """Whether a message has come, or the other end has gone; for which Windows' own `poll` raises."""
    return bool(wait([pipe], 0))
