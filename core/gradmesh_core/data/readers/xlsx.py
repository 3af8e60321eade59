"""What an xlsx workbook's XML shows and calamine does not: where sheets lie, and uncalculated formulas."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

WORKBOOK = "xl/workbook.xml"

_FORMULA_TAG = re.compile(rb"f(?<=[<:]f)[\s>/]")  # starts with a literal, which is quick to search for


def uncalculated(path: Path, sheet: str) -> list[tuple[int, int]]:
    """The row and column, from 0, of each formula on a sheet that no spreadsheet program has calculated.

    A script that writes a formula stores no result for it, or stores 0 and asks for a recalculation.
    """
    with zipfile.ZipFile(path) as archive:
        book = ElementTree.fromstring(archive.read(WORKBOOK))
        part = visible_parts(archive)[sheet]
        if not _has_formula(archive, part):
            return []
        results: dict[int, dict[int, str | None]] = defaultdict(dict)
        for row, column, result in _formulas(archive, part):
            results[column][row] = result
    wants_recalculation = any(
        setting.get("fullCalcOnLoad") in ("1", "true") for setting in book.iterfind("{*}calcPr")
    )
    found = []
    for column, by_row in results.items():
        are_placeholders = wants_recalculation and set(by_row.values()) <= {None, "", "0", "0.0"}
        found += [(row, column) for row, result in by_row.items() if result is None or are_placeholders]
    return found


def visible_parts(archive: zipfile.ZipFile) -> dict[str, str]:
    """Where the archive keeps each visible sheet, by the sheet's name."""
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {each.get("Id"): each.attrib["Target"] for each in links}
    stored = {name.replace("\\", "/").lower(): name for name in archive.namelist()}
    parts = {}
    for sheet in ElementTree.fromstring(archive.read(WORKBOOK)).iterfind("{*}sheets/{*}sheet"):
        if sheet.get("state", "visible") == "visible":
            for target in (targets[link] for name, link in sheet.items() if name.endswith("}id") and link):
                part = "xl/" + target.removeprefix("/").removeprefix("xl/")
                parts[sheet.attrib["name"]] = stored[part.lower()]
    return parts


def _has_formula(archive: zipfile.ZipFile, part: str) -> bool:
    overlap = b""
    with archive.open(part) as file:
        while block := file.read(1 << 20):
            if _FORMULA_TAG.search(overlap + block):
                return True
            overlap = block[-2:]
    return False


def _formulas(archive: zipfile.ZipFile, part: str) -> Iterator[tuple[int, int, str | None]]:
    """Each formula's row, column and stored result. A row or cell with no address follows the last."""
    row = -1
    with archive.open(part) as file:
        for _, element in ElementTree.iterparse(file):
            if not element.tag.endswith("}row"):
                continue
            namespace = element.tag.removesuffix("row")
            row = int(element.get("r", row + 2)) - 1
            column = -1
            for cell in element:
                column = column_of(cell.attrib["r"]) if "r" in cell.attrib else column + 1
                if cell.find(namespace + "f") is not None:
                    result = cell.findtext(namespace + "v", cell.findtext(namespace + "is"))
                    is_text = cell.get("t") in ("str", "inlineStr")  # whose result may be empty
                    yield row, column, result if result or is_text else None
            element.clear()


def column_of(address: str) -> int:
    """The column, from 0, of an address such as AB12."""
    number = 0
    for letter in address.rstrip("0123456789").upper():
        number = 26 * number + ord(letter) - ord("A") + 1
    return number - 1


def column_letters(column: int) -> str:
    """
    >>> [column_letters(column) for column in (0, 25, 26, 16383)]
    ['A', 'Z', 'AA', 'XFD']
    """
    before, last = divmod(column, 26)
    return (column_letters(before - 1) if before else "") + chr(ord("A") + last)
