"""What is known about one series. ``scans.tsv`` is rebuilt from these."""

from typing import Any, Literal

import msgspec

from adpipe import __version__

FORMAT_VERSION = 1
Status = Literal["ok", "excluded", "failed", "skipped"]


class Record(msgspec.Struct, kw_only=True):
    """A series that is not a BOLD run has no ``scan_id``."""

    scan_id: str | None = None
    participant_id: str | None = None
    session_id: str | None = None
    source: str
    status: Status
    reason: str | None = None
    image_id: str | None = None
    acquisition_date: str | None = None
    site: str | None = None
    manufacturer: str | None = None
    repetition_time: float | None = None
    slice_timing_source: str | None = None
    n_frames: int | None = None
    # Each measure becomes a column of scans.tsv.
    qc: dict[str, float | None] = {}
    # What was odd about the input but did no harm.
    notes: list[str] = []
    series_key: str = ""
    fingerprint: str = ""
    settings: dict[str, Any] = {}
    adpipe_version: str = __version__
    format_version: int = FORMAT_VERSION

    @property
    def is_processed(self) -> bool:
        return self.status in ("ok", "excluded")


COLUMNS = Record.__struct_fields__[: Record.__struct_fields__.index("qc")]
TEXT_COLUMNS = tuple(name for name in COLUMNS if name not in ("repetition_time", "n_frames"))
