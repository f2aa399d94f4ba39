"""Writing tables for people and their programs."""

import gzip
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, cast

import polars as pl

from ..errors import InputError
from ..files import replacing
from .readers.headers import unique_names
from .readers.records import as_text

# A spreadsheet runs a cell that starts like this, unless it is a plain number or only a dash.
FORMULA = r"^[\s\x00]*[=+\-@＝＋－＠]"
HARMLESS = r"^\s*(?:[+\-]?[0-9.,]*[0-9][0-9., ]*(?:[eE][+\-]?[0-9]+)?%?|[+\-]+)\s*$"
EXCEL_ROWS, EXCEL_COLUMNS, EXCEL_CHARACTERS = 1_048_576, 16_384, 32_767

Frames = Iterator[pl.DataFrame]


def write_tables(frames: Iterable[pl.DataFrame], path: Path | str) -> None:
    """Write frames with the same columns as one file, in the format of its suffix.

    The file appears only once it is whole. One frame is held at a time.
    """
    path = Path(path)
    suffix = next((suffix for suffix in _WRITERS if path.name.lower().endswith(suffix)), None)
    if suffix is None:
        raise InputError(f"{path.name} is not a kind of file that douane writes: {', '.join(_WRITERS)}.")
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file to write.")
    try:
        with replacing(path) as draft, draft.open("wb") as file:
            rest = iter(frames)
            _WRITERS[suffix](chain([next(rest, pl.DataFrame())], rest), file)
    except OSError as error:
        raise InputError(f"{path} was not written: {error}. Check the folder and the space on it.") from error


def _defuse(text: pl.Expr) -> pl.Expr:
    return pl.when(text.str.contains(FORMULA) & ~text.str.contains(HARMLESS)).then("'" + text).otherwise(text)


def _flatten(frame: pl.DataFrame) -> pl.DataFrame:
    """Numbers and truth values as they are, and everything else as text."""
    return pl.DataFrame(
        [
            cells if cells.dtype.is_numeric() or cells.dtype == pl.Boolean else as_text(cells)
            for cells in frame
        ]
    )


def _write_delimited(frames: Frames, file: IO[bytes], separator: str) -> None:
    for index, frame in enumerate(frames):
        if not frame.width:
            continue
        names = unique_names(pl.select(_defuse(pl.lit(pl.Series(frame.columns)))).to_series().to_list())
        frame = _flatten(frame)
        safe = frame.select(
            (_defuse(pl.nth(at)) if dtype == pl.String else pl.nth(at)).alias(name)
            for at, (name, dtype) in enumerate(zip(names, frame.dtypes, strict=True))
        )
        # With one column, an empty cell would be a blank line, which most readers skip.
        safe.write_csv(
            file, include_header=not index, separator=separator, null_value='""' * (safe.width == 1)
        )


def _write_json_lines(frames: Frames, file: IO[bytes]) -> None:
    for frame in frames:
        frame.write_ndjson(file)


def _write_parquet(frames: Frames, file: IO[bytes]) -> None:
    # Polars cannot append to a Parquet file, so the frames wait on the disk beside it.
    with TemporaryDirectory(prefix=".", dir=Path(file.name).parent) as folder:
        parts = []
        for index, frame in enumerate(frames):
            parts.append(Path(folder, f"{index}.arrow"))
            frame.write_ipc(parts[-1])
        scans = [pl.scan_ipc(part, glob=False) for part in parts]
        pl.concat(scans, how="vertical_relaxed").sink_parquet(file)


def _write_workbook(frames: Frames, file: IO[bytes]) -> None:
    from xlsxwriter import Workbook

    with TemporaryDirectory() as folder:
        book = Workbook(
            file, {"constant_memory": True, "tmpdir": folder, "use_zip64": True, "nan_inf_to_errors": True}
        )
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        # Choosing by the column's type means that no text is ever taken for a formula or a link.
        by_type = {pl.String: sheet.write_string, pl.Boolean: sheet.write_boolean}
        row = 1
        with book:
            for index, frame in enumerate(map(_flatten, frames)):
                _check_fits_excel(frame, row)
                if not index:
                    for column, name in enumerate(frame.columns):
                        sheet.write_string(0, column, name)
                writers = [by_type.get(dtype.base_type(), sheet.write_number) for dtype in frame.dtypes]
                for cells in frame.iter_rows():
                    for column, cell in enumerate(cells):
                        if cell is not None:
                            writers[column](row, column, cell)
                    row += 1


def _check_fits_excel(frame: pl.DataFrame, rows_above: int) -> None:
    way_out = "Write a .csv or a .parquet file instead."
    if rows_above + frame.height > EXCEL_ROWS or frame.width > EXCEL_COLUMNS:
        raise InputError(
            f"A sheet holds {EXCEL_ROWS:,} rows and {EXCEL_COLUMNS:,} columns at most. {way_out}"
        )
    for cells in frame.select(pl.col(pl.String)):
        if len(long := (cells.alias("text").str.len_chars() > EXCEL_CHARACTERS).arg_true()):
            raise InputError(
                f"Row {rows_above + long[0] + 1} of the column {cells.name!r} is longer than the "
                f"{EXCEL_CHARACTERS:,} characters that a sheet's cell holds. {way_out}"
            )


def _compressed(write: Callable[[Frames, IO[bytes]], None], frames: Frames, file: IO[bytes]) -> None:
    with gzip.GzipFile("", "wb", compresslevel=3, fileobj=file, mtime=0) as compressed:
        write(frames, cast(IO[bytes], compressed))


_TEXT_WRITERS: dict[str, Callable[[Frames, IO[bytes]], None]] = {
    ".csv": partial(_write_delimited, separator=","),
    ".tsv": partial(_write_delimited, separator="\t"),
    ".jsonl": _write_json_lines,
}
_WRITERS: dict[str, Callable[[Frames, IO[bytes]], None]] = {
    **_TEXT_WRITERS,
    **{f"{suffix}.gz": partial(_compressed, write) for suffix, write in _TEXT_WRITERS.items()},
    ".xlsx": _write_workbook,
    ".parquet": _write_parquet,
}
