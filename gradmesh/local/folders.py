"""A local federation's temporary folder, which goes when it ends, or else when the next one starts."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from gradmesh_core.errors import InputError
from gradmesh_core.files import locked

PREFIX = "gradmesh-"
CLAIMED = "throwaway"  # made once the lock is held; it also tells our folders from the user's own


@contextmanager
def in_use(folder: Path) -> Iterator[None]:
    """The folder is removed afterwards."""
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        stack.enter_context(locked(folder / "lock", wait=True))
        (folder / CLAIMED).touch()
        yield


def remove_abandoned(parent: Path) -> None:
    """Remove the folders of federations whose processes were all killed at once."""
    with suppress(OSError):
        for folder in parent.glob(f"{PREFIX}*"):
            with suppress(OSError, InputError):  # as for another user's folder
                if not folder.is_symlink() and (folder / CLAIMED).exists() and _is_free(folder):
                    shutil.rmtree(folder)


def _is_free(folder: Path) -> bool:
    with locked(folder / "lock", wait=False) as is_held:
        return is_held
