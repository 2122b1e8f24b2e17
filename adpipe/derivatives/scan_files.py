"""One scan's files."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from adpipe.arrays import FloatArray
from adpipe.derivatives.record import Record
from adpipe.errors import AdpipeError
from adpipe.files import write_json
from adpipe.tsv import MISSING, write_rows

RECORD_SUFFIX = "record.json"


@dataclass(frozen=True)
class ScanFiles:
    root: Path
    scan_id: str
    atlas: str

    @property
    def folder(self) -> Path:
        participant, session = self.scan_id.split("_")[:2]
        return self.root / participant / session / "func"

    def _named(self, suffix: str) -> Path:
        return self.folder / f"{self.scan_id}_{suffix}"

    def matrix(self, statistic: str = "pearsoncorrelation") -> Path:
        return self._named(f"atlas-{self.atlas}_stat-{statistic}_relmat.tsv")

    @property
    def timeseries(self) -> Path:
        return self._named(f"atlas-{self.atlas}_stat-mean_timeseries.tsv")

    @property
    def coverage(self) -> Path:
        return self._named(f"atlas-{self.atlas}_stat-coverage_bold.tsv")

    @property
    def record(self) -> Path:
        return self._named(RECORD_SUFFIX)

    def write_matrix(self, regions: Sequence[str], matrix: FloatArray, statistic: str = "pearsoncorrelation") -> None:
        rows = ([name, *row] for name, row in zip(regions, matrix.round(7).tolist(), strict=True))
        write_rows(self.matrix(statistic), ["Node", *regions], rows)

    def write_timeseries(self, regions: Sequence[str], series: FloatArray) -> None:
        write_rows(self.timeseries, regions, series.tolist())

    def write_coverage(self, regions: Sequence[str], coverage: FloatArray) -> None:
        write_rows(self.coverage, ["Node", "coverage"], zip(regions, coverage.round(4).tolist(), strict=True))

    def write_record(self, record: Record) -> None:
        """Call this last: a scan counts as finished once its record exists."""
        write_json(self.record, record)

    def read_matrix(self) -> FloatArray:
        """``(regions, regions)`` Pearson correlations; NaN where a region is missing."""
        return read_numbers(self.matrix(), label_column=True)

    def read_timeseries(self) -> FloatArray | None:
        """``(frames, regions)``, NaN where missing or censored; ``None`` for a scan imported as a matrix."""
        return read_numbers(self.timeseries) if self.timeseries.exists() else None

    def read_record(self) -> Record | None:
        return read_record(self.record) if self.record.exists() else None


def read_numbers(path: Path, label_column: bool = False) -> FloatArray:
    lines = path.read_text(encoding="utf-8").replace(MISSING, "nan").splitlines()[1:]
    try:
        return np.loadtxt([line.partition("\t")[2] for line in lines] if label_column else lines, ndmin=2)
    except ValueError as error:
        raise AdpipeError(f"{path} is damaged ({error}). Delete the scan's files and make them again.") from None


def read_record(path: Path) -> Record:
    try:
        return msgspec.json.decode(path.read_bytes(), type=Record)
    except msgspec.DecodeError as error:
        raise AdpipeError(f"{path} is damaged ({error}). Delete it and run the command that made it again.") from None
