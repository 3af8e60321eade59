"""What the results of all kinds of job share: their stamp, and their file."""

import json
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from msgspec import Meta

from gradmesh_core.errors import InputError
from gradmesh_core.files import atomic
from gradmesh_core.jobs.checksum import checksum
from gradmesh_core.protocol.records import MALFORMED, as_record, require

LONG = 1 << 16  # numbers of a vector that are written at once: as a list or as text, each takes far more room


class Outcome(ABC):
    """A dataclass; a job's has `seconds` and `job`.

    Its file is JSON: `format`, `version`, `record`, and a `checksum` of all the rest.
    """

    FORMAT: ClassVar[str]
    VERSION: ClassVar[int]
    CHECKSUM_SINCE: ClassVar[int]  # the first version whose files have one

    @abstractmethod
    def to_record(self) -> dict[str, Any]:
        """Arrays and JSON values, for the wire."""

    @classmethod
    @abstractmethod
    def from_record(cls, record: dict[str, Any]) -> Self: ...

    def to_document(self) -> dict[str, Any]:
        """JSON values, and perhaps long vectors."""
        return {"record": self.to_record()}

    def to_file(self) -> bytes:
        return b"".join(self._file_pieces())

    def _file_pieces(self) -> Iterator[bytes]:
        document = {"format": self.FORMAT, "version": self.VERSION} | self.to_document()
        return map(str.encode, _json_pieces(document | {"checksum": checksum(document)}))

    def stamped(self: Any, seconds: float, now: float, job_id: str | None = None) -> Any:
        """With what a job cannot know of itself: how long it took, when it ended, and its id."""
        date = datetime.fromtimestamp(now, UTC).isoformat(timespec="seconds")
        return replace(self, seconds=seconds, job={"id": job_id, "date": date} | self.job)

    def save(self, path: str | PathLike[str]) -> None:
        """Write its file, whole or not at all."""
        pieces = self._file_pieces()
        with atomic(Path(path)) as file:
            file.writelines(pieces)

    @classmethod
    @abstractmethod
    def from_document(cls, document: dict[str, Any]) -> Self:
        """Unlike `from_record`, it trusts nothing: it raises one of `MALFORMED` for what no job gives."""

    def agrees_with(self, document: dict[str, Any]) -> bool:
        """For a file with no checksum: whether all that it says twice, it says alike."""
        return True

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        return load_any(path, cls)


def load_any(path: str | PathLike[str], *kinds: type[Outcome]) -> Any:
    """The result in this file, which must be of one of these kinds, and as it was saved."""
    try:
        document = _read_json(Path(path))
        kind = {kind.FORMAT: kind for kind in kinds}[document["format"]]
        version = as_record(document["version"], Annotated[int, Meta(ge=1, le=10**9)])
        if version > kind.VERSION:
            raise InputError(f"{path} has format version {version}; upgrade gradmesh to read it")
        stored = document.pop("checksum", None)
        found = checksum(document)
        is_older = stored is None and version < kind.CHECKSUM_SINCE
        if is_older or stored == found:
            result = kind.from_document(document)
            if not is_older or result.agrees_with(document):
                return result
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except InputError:
        raise
    except MALFORMED as error:
        formats = " or ".join(kind.FORMAT for kind in kinds)
        raise InputError(f"{path} is not a {formats} file, or it is damaged") from error
    raise InputError(f"{path} was edited or damaged after it was saved; restore it, or run its job again")


def _read_json(path: Path) -> Any:
    with path.open("rb") as file:
        require(b"{" in file.peek())  # a large table, given by mistake, is not read to its end
        return json.load(file)


def _json_pieces(value: Any) -> Iterator[str]:
    if isinstance(value, np.ndarray):
        for start in range(0, len(value), LONG):
            yield (", " if start else "[") + json.dumps(value[start : start + LONG].tolist())[1:-1]
        yield "]"
    elif isinstance(value, dict) and any(isinstance(item, dict | np.ndarray) for item in value.values()):
        for position, (key, item) in enumerate(value.items()):
            yield (", " if position else "{") + json.dumps(str(key)) + ": "
            yield from _json_pieces(item)
        yield "}"
    else:
        yield json.dumps(value, allow_nan=False)


def strict_json(value: Any, keep_long: bool = False) -> Any:
    """Lists for arrays, and None for what is not finite. With `keep_long`, a long finite vector stays."""
    if isinstance(value, dict):
        return {key: strict_json(item, keep_long) for key, item in value.items()}
    if isinstance(value, np.ndarray):
        stays = keep_long and value.ndim == 1 and len(value) > LONG and np.isfinite(value).all()
        return value if stays else np.ma.masked_invalid(value).tolist()
    if isinstance(value, list | tuple):
        return [strict_json(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
