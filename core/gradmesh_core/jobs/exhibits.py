"""Tables and charts as data. A terminal, the report and the dashboard each draw them in their own way."""

from typing import Literal

from msgspec import Struct


class Sheet(Struct, frozen=True):
    """A table of text."""

    title: str
    headings: list[str]
    rows: list[list[str]]
    notes: list[str] = []  # to go under it
    labels: int = 1  # how many columns, from the left, hold words and not numbers


class Series(Struct, frozen=True):
    name: str
    x: list[float]
    y: list[float]
    lower: list[float | None] = []  # the 95% interval of each y, if they have any
    upper: list[float | None] = []


class Chart(Struct, frozen=True):
    title: str
    x_label: str
    y_label: str
    style: Literal["steps", "lines", "points"]  # a step holds its y from its x onward
    series: list[Series]
    diagonal: bool = False  # whether to draw y = x, for comparison
    log_y: bool = False  # whether y is a ratio, for a log axis
