"""The rows of an Excel workbook, as the text that a CSV file would hold.

python-calamine does not fit: it reads a cell such as `=1+1` as empty.
"""

import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from monitor_lab.errors import InputError
from monitor_lab.io.text import MAX_UNPACKED, Unreadable

_LONGEST_CELL = 32_767
Sheet = list[list[str]]


def _cell(shown: Any, written: Any) -> str:
    """Text that starts with = is stored as a formula, which has no value until Excel has opened the file."""
    from openpyxl.utils.escape import unescape

    value = written if shown is None else shown
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else unescape(str(value)).replace("\r\n", "\n")


def _sheets(path: Path) -> Iterator[tuple[str, Sheet]]:
    from openpyxl import load_workbook

    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED:
            raise ValueError(f"it unpacks to over the limit of {MAX_UNPACKED:,} bytes")
    with path.open("rb") as one, path.open("rb") as other:
        values, formulas = load_workbook(one, read_only=True, data_only=True), load_workbook(other, read_only=True)
        for pair in zip(values.worksheets, formulas.worksheets, strict=True):
            for sheet in pair:
                # Some programs state a wrong size, which would cut rows off.
                sheet.reset_dimensions()
            lines = zip(*(sheet.iter_rows(values_only=True) for sheet in pair), strict=True)
            yield pair[0].title, [[*map(_cell, shown, written)] for shown, written in lines]


def read_sheets(path: Path) -> dict[str, Sheet]:
    try:
        sheets = dict(_sheets(path))
    except Exception as error:  # Zip, XML and key errors all pass through openpyxl.
        raise Unreadable(f"{path}: not a readable .xlsx workbook ({error}). Save it as .xlsx or as CSV.") from None
    for name, sheet in sheets.items():
        if cut := next((at for at, row in enumerate(sheet, 1) if _LONGEST_CELL in map(len, row)), None):
            raise InputError(
                f"{path}, sheet {name}, line {cut}: a cell has Excel's most characters ({_LONGEST_CELL:,}), so it was "
                "cut off. Keep such cases in JSON Lines or CSV."
            )
    return sheets
