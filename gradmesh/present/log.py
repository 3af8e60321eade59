"""A service's log, which is often read at a terminal."""

import logging

from gradmesh.present.text import paragraph
from gradmesh_core.wording import printable


class PrintableFormatter(logging.Formatter):
    """No cell, name or message from another site can hold a control character, or pass for an entry."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))

    def format(self, record: logging.LogRecord) -> str:
        entry, *traceback = super().format(record).split("\n")
        return paragraph([entry, *(f"  {line}" for line in traceback)])


def start_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(PrintableFormatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    logging.basicConfig(handlers=[handler])
    logging.getLogger("gradmesh").setLevel(logging.INFO)
