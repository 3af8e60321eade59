"""The site's own record of who ran what on its data."""

import errno
import json
import os
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from gradmesh_core.errors import NetworkError

AUDIT_LOG = "audit.jsonl"


def audit(state: Path, event: str, **facts: Any) -> None:
    """Add a line to the log. A site that cannot write it runs no job."""
    line = {"version": 1, "time": datetime.now(UTC).isoformat(timespec="seconds"), "event": event, **facts}
    text = json.dumps(line).encode() + b"\n"
    path = state / AUDIT_LOG
    try:
        with open(path, "a+b", buffering=0, opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            if file.tell() > 0:
                file.seek(-1, os.SEEK_END)
                if file.read(1) != b"\n":  # a loss of power has cut the last line short
                    text = b"\n" + text
            if (written := file.write(text)) < len(text):
                file.truncate(file.tell() - written)  # half a line would spoil the next one too
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    except OSError as error:
        raise NetworkError(f"cannot write {path}: {error.strerror}") from error
