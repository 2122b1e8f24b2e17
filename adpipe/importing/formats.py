"""A file as a block of numbers, with the labels of its rows and columns if it has any."""

import csv
import re
import warnings
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from adpipe.arrays import Array, FloatArray
from adpipe.errors import AdpipeError, ScanError
from adpipe.importing.regions import AAL_SIZES
from adpipe.tables.grid import read_text
from adpipe.tables.reader import MISSING_WORDS

SUFFIXES = (".1d", ".csv", ".tsv", ".txt", ".npy", ".mat")
MAX_BYTES = 100_000_000
_SMALLEST_SIDE = 5


@dataclass(frozen=True)
class Block:
    values: FloatArray
    # Of the rows, then of the columns.
    labels: tuple[list[str] | None, list[str] | None] = (None, None)
    variable: str | None = None


def read_blocks(path: Path, mat_variable: str | None = None) -> list[Block]:
    """One block, or one for each table of numbers in a .mat file. Nothing is ever unpickled."""
    if path.stat().st_size > MAX_BYTES:
        raise ScanError(f"it is over {MAX_BYTES // 10**6} MB, the limit for one scan's regions.")
    if path.suffix.lower() == ".mat":
        return _read_mat(path, mat_variable)
    if path.suffix.lower() != ".npy":
        return [_read_delimited(path)]
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError) as error:
        raise ScanError(f"it is not a whole .npy file of plain numbers ({error}).") from None
    return [_block(array)]


def _block(array: Array, variable: str | None = None) -> Block:
    array = np.squeeze(array)
    if array.dtype.kind not in "fiu" or array.ndim != 2:
        raise ScanError(
            f"it holds {array.dtype} values of shape {array.shape}, not one scan's table of numbers. "
            "Save each scan to its own file, named after its person."
        )
    return Block(np.array(array, dtype=float), variable=variable)


def _read_mat(path: Path, wanted: str | None) -> list[Block]:
    from scipy.io import loadmat, whosmat

    try:
        shapes = {name: shape for name, shape, _ in whosmat(path)}
        tables = [name for name, shape in shapes.items() if sum(side >= _SMALLEST_SIDE for side in shape) >= 2]
        names = [name for name in shapes if name == wanted] if wanted else tables
        if any(8 * np.prod(shapes[name], dtype=float) > MAX_BYTES for name in names):
            raise ScanError(f"it unpacks to over {MAX_BYTES // 10**6} MB. Choose a variable with --mat-variable.")
        with warnings.catch_warnings(action="ignore"):
            arrays = loadmat(path, variable_names=names)
    except NotImplementedError:
        raise ScanError("it is a MATLAB v7.3 file. Save it again with save(..., '-v7').") from None
    except ScanError:
        raise
    except Exception as error:  # scipy raises many kinds for a damaged file.
        raise ScanError(f"it is not a readable .mat file ({error}).") from None
    if not names:
        missing = f"no variable '{wanted}'" if wanted else "no table of numbers"
        raise ScanError(f"it has {missing}. Its variables are: {', '.join(shapes) or 'none'}.")
    numeric = [name for name in names if np.asarray(arrays[name]).dtype.kind in "fiu"]
    return [_block(np.asarray(arrays[name]), name) for name in numeric or names]


def _read_delimited(path: Path) -> Block:
    try:
        rows = _split(read_text(path).splitlines())
    except (AdpipeError, csv.Error):
        raise ScanError("it is not a text file of numbers.") from None
    start = next((index for index, (_, cells) in enumerate(rows) if _is_data(cells)), None)
    if start is None:
        raise ScanError("it holds no rows of numbers.")
    filled = [index for index in range(start) if _is_header(rows[index][1], len(rows[start][1]))]
    header = rows[filled[-1]][1] if filled else None
    if filled or not any(any(cells) for _, cells in rows[:start]):
        start = filled[-1] + 1 if filled else 0  # The first rows may be those of missing regions.
    body = [row for row in rows[start:] if not row[1][0].startswith("#") or _is_data(row[1])]
    if len(body) not in AAL_SIZES:  # Otherwise an empty row is a missing region.
        body = [row for row in body if any(row[1])]
    return _without_counters(*_numbers(body, header))


def _split(lines: list[str]) -> list[tuple[int, list[str]]]:
    """Numbered rows of cells. The longest line shows the separator."""
    numbered = [(number, line) for number, line in enumerate(lines, 1) if line.strip(" ")]
    sample = max(lines[len(lines) // 2 :], key=len, default="")
    separator = next((mark for mark in "\t;|" if sample.count(mark) >= _SMALLEST_SIDE - 1), None)
    if separator is None and "," in sample and not re.search(r"\d +[-\d]", sample[-100:]):
        separator = ","
    if separator is None:
        return [(number, line.replace('"', "").split()) for number, line in numbered]
    cells = csv.reader((line for _, line in numbered), delimiter=separator, skipinitialspace=True)
    return [(number, row) for (number, _), row in zip(numbered, cells, strict=False)]


def _number(cell: str) -> float | None:
    cell = cell.strip()
    try:
        return np.nan if cell.lower() in MISSING_WORDS else float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        return None


def _is_data(cells: list[str]) -> bool:
    """Labels stand at the start of a row of numbers, and a title's row is padded with empty cells."""
    end = cells[len(cells) // 2 :]
    if len(cells) < _SMALLEST_SIDE or any(_number(cell) is None for cell in end):
        return False
    return any(end) or any(cell == "1" or cell.startswith("1.0") for cell in cells[:2])  # A triangle's first row.


def _is_header(cells: list[str], width: int) -> bool:
    return 2 * sum(map(bool, cells)) > width


def _numbers(
    body: list[tuple[int, list[str]]], header: list[str] | None
) -> tuple[FloatArray, list[str] | None, list[str] | None]:
    width = Counter(len(cells) for _, cells in body).most_common(1)[0][0]
    if header is None and len(body[0][1]) == width - 1:  # R leaves out the corner.
        header, body = body[0][1], body[1:]
    for line, cells in body:
        if len(cells) != width:
            raise ScanError(f"line {line} has {len(cells)} values where most have {width}. Is the file cut short?")
    n_labels = next(index for index, cell in enumerate(body[len(body) // 2][1]) if _number(cell) is not None)
    try:
        values = np.array([cells[n_labels:] for _, cells in body], dtype=float)
    except ValueError:
        parsed = [[*map(_number, cells[n_labels:])] for _, cells in body]
        for (line, cells), row in zip(body, parsed, strict=True):
            if None in row:
                raise ScanError(
                    f"line {line} holds '{cells[n_labels + row.index(None)][:40]}', not a number."
                ) from None
        values = np.array(parsed, dtype=float)
    # Separators at the end of every line make empty columns.
    n_columns = values.shape[1]
    if header is not None:
        header = header[len(header) - n_columns :] if len(header) >= n_columns else None
    while n_columns not in AAL_SIZES and not (header and header[n_columns - 1].strip()):
        if any(cells[n_labels + n_columns - 1].strip() for _, cells in body):
            break
        n_columns -= 1
    row_labels = [cells[n_labels - 1].strip() for _, cells in body] if n_labels else None
    return values[:, :n_columns], row_labels, header and [name.strip() for name in header[:n_columns]]


def _counts_up(values: FloatArray) -> bool:
    """Region codes, frame numbers or times. No signal rises at every step in whole numbers, or in equal steps."""
    steps = np.diff(values)
    rises = len(steps) >= _SMALLEST_SIDE and bool((steps > 0).all())
    return rises and bool((values == values.round()).all() or np.allclose(steps, steps[0], rtol=1e-3))


def _without_counters(values: FloatArray, rows: list[str] | None, columns: list[str] | None) -> Block:
    """A first row or column of numbers may still be labels."""
    if columns is None and _counts_up(values[0, 1:]):
        values, rows, columns = values[1:], rows and rows[1:], [f"{value:g}" for value in values[0]]
    if _counts_up(values[:, 0]):
        values, rows, columns = values[:, 1:], [f"{value:g}" for value in values[:, 0]], columns and columns[1:]
    return Block(values, (rows, columns))
