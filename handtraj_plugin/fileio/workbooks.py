"""Excel workbooks, turned into the text of a table."""

import csv
import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..limits import MAX_TEXT_BYTES
from .tables import read_text

MAX_UNPACKED_BYTES = MAX_TEXT_BYTES // 8  # some 200,000 labels; more would take minutes to parse
_ZIP, _OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


def read_table_text(path: Path, *wanted: Callable[[str], object]) -> str:
    """A text file, or a workbook's one visible sheet that is ``wanted``, as tab-separated text with a row a line.

    Of several tests, the first that any sheet passes decides.
    """
    if not path.is_file():  # a pipe can be read only once
        return read_text(path)
    with path.open("rb") as file:
        if (magic := file.read(4)) == _OLD_EXCEL:
            raise InputError("is an .xls workbook or has a password; save it as .xlsx without one")
        if magic != _ZIP:
            return read_text(path)
        sheets = _sheets(file)
    found = next((names for test in wanted if (names := [name for name in sheets if test(sheets[name])])), [])
    if len(found) > 1:
        raise InputError(f"has labels on several sheets ({', '.join(found)}); put them on one, or hide the others")
    return sheets[found[0]] if found else next(iter(sheets.values()), "")


def _sheets(file: io.BufferedReader) -> dict[str, str]:
    import openpyxl  # slow to import

    with zipfile.ZipFile(file) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise InputError(f"unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 20} MiB; save it as CSV")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles and extensions, which are not read
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            return {sheet.title: _as_text(sheet) for sheet in book.worksheets if sheet.sheet_state == "visible"}
    except Exception as error:  # openpyxl passes on whatever its parsers raise
        raise InputError(f"is not a readable .xlsx workbook; save it as .xlsx or CSV ({error})") from None


def _as_text(sheet: Any) -> str:
    sheet.reset_dimensions()  # some programs state them wrongly
    writer = csv.writer(text := io.StringIO(), delimiter="\t", lineterminator="\n")
    writer.writerows([_shown(cell) for cell in row] for row in sheet.iter_rows())
    return text.getvalue()


def _shown(cell: Any) -> str:
    value = cell.value
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(datetime.date.min, value) - datetime.datetime.min
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(value.total_seconds(), 60)
        clock = f"{minutes // 60:.0f}:{minutes % 60:02.0f}"
        if "h" not in cell.number_format.lower():
            clock = f"{minutes:.0f}"
        elif not seconds and "s" not in cell.number_format.lower():
            return clock  # someone typed 1:05, which the spreadsheet keeps as an hour and five minutes but shows so
        return f"{clock}:{seconds:09.6f}".removesuffix(".000000")
    if isinstance(value, float):
        return re.sub(r"(\.\d{3})$", r"\g<1>0", str(int(value) if value.is_integer() else value))  # not thousands
    return "" if value is None else re.sub(r"[\r\n]+", " ", str(value))
