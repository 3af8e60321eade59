"""Formulas in an xlsx workbook that no spreadsheet program has calculated.

A script that writes a formula stores no result for it, or stores 0 and asks for a recalculation.
calamine shows only the stored results, so this looks at the workbook's XML.
"""

import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

_FORMULA_TAG = re.compile(rb"f(?<=[<:]f)[\s>/]")  # starts with a literal, which is quick to search for


def uncalculated(path: Path, sheet: str) -> list[tuple[int, int]]:
    """The row and column, from 0, of each such formula on a sheet."""
    with zipfile.ZipFile(path) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            return []
        book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        part = _part_name(archive, book, sheet)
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


def _part_name(archive: zipfile.ZipFile, book: ElementTree.Element, sheet: str) -> str:
    """Where the archive keeps a sheet."""
    entry = next(each for each in book.iterfind("{*}sheets/{*}sheet") if each.get("name") == sheet)
    link = next(value for name, value in entry.items() if name.endswith("}id"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(each.attrib["Target"] for each in links if each.get("Id") == link)
    return target[1:] if target.startswith("/") else f"xl/{target}"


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
                column = _column_of(cell.attrib["r"]) if "r" in cell.attrib else column + 1
                if cell.find(namespace + "f") is not None:
                    result = cell.findtext(namespace + "v", cell.findtext(namespace + "is"))
                    is_text = cell.get("t") in ("str", "inlineStr")  # whose result may be empty
                    yield row, column, result if result or is_text else None
            element.clear()


def _column_of(address: str) -> int:
    """The column, from 0, of an address such as AB12."""
    number = 0
    for letter in address.rstrip("0123456789").upper():
        number = 26 * number + ord(letter) - ord("A") + 1
    return number - 1
