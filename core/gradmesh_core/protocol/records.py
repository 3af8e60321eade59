from types import SimpleNamespace


class State(SimpleNamespace):
    """All that a run remembers, as arrays and JSON values. It is also the checkpoint."""

    def __contains__(self, name: str) -> bool:
        return name in self.__dict__
