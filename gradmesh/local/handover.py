"""Passing the user's own objects to another of the user's processes."""

from typing import Any, BinaryIO

from gradmesh_core.errors import InputError


def hand_over(value: Any, file: BinaryIO, what: str) -> None:
    """Pickle by value, so that what a script or a notebook defined needs no import or `__main__` guard."""
    import cloudpickle

    try:
        cloudpickle.dump(value, file)
    except Exception as error:
        raise InputError(f"{what} cannot be handed to another process: {error}") from error
