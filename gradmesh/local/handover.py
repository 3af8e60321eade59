"""Passing the user's own objects to another of the user's processes."""

import io
import os
import pickle
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from gradmesh_core.errors import InputError

NONCE_BYTES = 16
CHUNK = 1 << 20  # bytes encrypted at a time, so that a large array is never copied whole


def hand_over(value: Any, file: IO[bytes], what: str) -> None:
    """Pickle by value, so that what a script or a notebook defined needs no import or `__main__` guard."""
    import cloudpickle

    try:
        cloudpickle.dump(value, file)
    except Exception as error:
        raise InputError(f"{what} cannot be handed to another process: {error}") from error


@dataclass(frozen=True)
class Vault:
    """Objects in a private folder, encrypted with a key that is only ever in memory.

    So however the processes end, what they leave on disk gives away no row and no private key.
    """

    folder: Path
    key: bytes = field(default_factory=lambda: os.urandom(32), repr=False)

    def put(self, name: str, value: Any, what: str) -> None:
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        nonce = os.urandom(NONCE_BYTES)
        with path.open("wb") as file:
            file.write(nonce)
            with io.BufferedWriter(_Encrypted(file, self.key, nonce)) as plain:
                hand_over(value, plain, what)

    def get(self, name: str) -> Any:
        """What the same user's own process put there. Never network input."""
        with (self.folder / name).open("rb") as file:
            return pickle.load(io.BufferedReader(_Encrypted(file, self.key, file.read(NONCE_BYTES))))


class _Encrypted(io.RawIOBase):
    """A file read or written from start to end through AES-CTR, which is its own inverse."""

    def __init__(self, file: IO[bytes], key: bytes, nonce: bytes) -> None:
        from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

        self._file = file
        self._cipher = Cipher(algorithms.AES(key), modes.CTR(nonce)).encryptor()

    def readable(self) -> bool:
        return True

    def writable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        chunk = self._cipher.update(self._file.read(min(len(buffer), CHUNK)))
        buffer[: len(chunk)] = chunk
        return len(chunk)

    def write(self, data: Any) -> int:
        return self._file.write(self._cipher.update(data[:CHUNK]))
