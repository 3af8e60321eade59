"""On PYTHONPATH, this makes Linux look to gradmesh like the system that IMITATE names: win32 or darwin.

Only our own modules are deceived, as the libraries installed here are Linux's. They get another
`sys.platform` and lose what that system lacks. No process can fork. On win32, files are also strict: none
that is open can be replaced or deleted, no folder can be opened, and text needs its encoding.
"""

import builtins
import errno
import os
import sys
import types
import warnings

PLATFORM = os.environ["IMITATE"]
LINUX_ONLY = "sched_getaffinity sched_getscheduler sched_setscheduler pipe2 fdatasync posix_fadvise fork"
POSIX_ONLY = (
    "getuid geteuid killpg setsid fchmod pread sysconf nice getloadavg O_DIRECTORY O_NOFOLLOW O_NONBLOCK "
    "SIGKILL SIGHUP SIGPIPE SIGALRM SIGSTOP SIGUSR1 SIGCHLD pause alarm setitimer AF_UNIX"
)
HIDDEN_NAMES = set(LINUX_ONLY.split() + POSIX_ONLY.split() * (PLATFORM == "win32"))
HIDDEN_MODULES = {"fcntl", "resource", "pwd", "grp", "termios", "uvloop"} if PLATFORM == "win32" else set()
UNDECEIVED = {"gradmesh.local.pipes"}  # its branch for Windows calls Windows itself


class Disguise(types.ModuleType):
    def __init__(self, module):
        super().__init__(module.__name__)
        vars(self)["_module"] = module

    def __getattr__(self, name):
        if name in HIDDEN_NAMES:
            raise AttributeError(f"{PLATFORM} has no {self.__name__}.{name}")
        return PLATFORM if (self.__name__, name) == ("sys", "platform") else getattr(self._module, name)

    def __setattr__(self, name, value):
        setattr(self._module, name, value)


def is_ours(module_globals):
    name = (module_globals or {}).get("__name__", "")
    return name.startswith("gradmesh") and name not in UNDECEIVED


def disguised_import(name, globals=None, locals=None, fromlist=(), level=0, real=builtins.__import__):
    if not is_ours(globals):
        return real(name, globals, locals, fromlist, level)
    if name in HIDDEN_MODULES:
        raise ModuleNotFoundError(f"{PLATFORM} has no {name}")
    module = real(name, globals, locals, fromlist, level)
    return Disguise(module) if name in ("sys", "os", "signal", "socket") else module


def is_open(path):
    """In this process."""
    links = (f"/proc/self/fd/{number}" for number in os.listdir("/proc/self/fd"))
    return os.path.realpath(path) in map(os.path.realpath, links)


def audit(event, arguments):
    if event == "os.fork":
        raise OSError(f"{PLATFORM} must not fork")
    if PLATFORM != "win32":
        return
    if (
        event == "open"
        and is_ours(sys._getframe(1).f_globals)
        and isinstance(arguments[0], str | os.PathLike)
    ):
        if os.path.isdir(arguments[0]):
            raise PermissionError(errno.EACCES, "Permission denied")
    elif event in ("os.rename", "os.remove"):
        paths = arguments[:2] if event == "os.rename" else arguments[:1]
        if not sys._getframe(1).f_code.co_filename.endswith("tempfile.py") and any(map(is_open, paths)):
            raise PermissionError(errno.EACCES, "The file is being used by another process")


builtins.__import__ = disguised_import
sys.addaudithook(audit)
if PLATFORM == "win32":
    warnings.filterwarnings("error", category=EncodingWarning, module="gradmesh")
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="cp1252", errors=stream.errors, newline="\r\n")
