"""What the results of all kinds of job share: their stamp, and their file."""

import json
import math
from abc import ABC, abstractmethod
from dataclasses import replace
from datetime import UTC, datetime
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from gradmesh_core.errors import InputError
from gradmesh_core.files import atomic


class Outcome(ABC):
    """A dataclass; a job's has `seconds` and `job`. Its file is JSON: `format`, `version` and `record`."""

    FORMAT: ClassVar[str]
    VERSION: ClassVar[int]

    @abstractmethod
    def to_record(self) -> dict[str, Any]:
        """Arrays and JSON values, for the wire."""

    @classmethod
    @abstractmethod
    def from_record(cls, record: dict[str, Any]) -> Self: ...

    def to_file(self) -> bytes:
        document = {"format": self.FORMAT, "version": self.VERSION, "record": self.to_record()}
        return json.dumps(document, allow_nan=False).encode()

    def stamped(self: Any, seconds: float, now: float, job_id: str | None = None) -> Any:
        """With what a job cannot know of itself: how long it took, when it ended, and its id."""
        date = datetime.fromtimestamp(now, UTC).isoformat(timespec="seconds")
        return replace(self, seconds=seconds, job={"id": job_id, "date": date} | self.job)

    def save(self, path: str | PathLike[str]) -> None:
        """Write its file, whole or not at all."""
        content = self.to_file()
        with atomic(Path(path)) as file:
            file.write(content)

    @classmethod
    def from_document(cls, document: dict[str, Any]) -> Self:
        return cls.from_record(document["record"])

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        return load_any(path, cls)


def load_any(path: str | PathLike[str], *kinds: type[Outcome]) -> Any:
    """The result in this file, which must be of one of these kinds."""
    try:
        document = json.loads(Path(path).read_bytes())
        kind = {kind.FORMAT: kind for kind in kinds}[document["format"]]
        if document["version"] > kind.VERSION:
            raise InputError(f"{path} has format version {document['version']}; upgrade gradmesh to read it")
        return kind.from_document(document)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except InputError:
        raise
    except (ValueError, KeyError, TypeError) as error:
        formats = " or ".join(kind.FORMAT for kind in kinds)
        raise InputError(f"{path} is not a {formats} file, or it is damaged") from error


def strict_json(value: Any) -> Any:
    """Lists for arrays, and None for what is not finite."""
    if isinstance(value, dict):
        return {key: strict_json(item) for key, item in value.items()}
    if isinstance(value, np.ndarray):
        return np.ma.masked_invalid(value).tolist()
    if isinstance(value, list | tuple):
        return [strict_json(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
