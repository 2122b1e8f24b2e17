"""Which of a person's visits speaks for a scan.

``scans`` is indexed by scan id and has ``person`` and ``date``. ``rows`` has ``person``, ``date`` and variables. Each
join gives a row per scan, and takes each variable from the best visit that recorded it.
"""

import pandas as pd

WINDOW_DAYS = 180


def pair_up(scans: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """Every scan with every row of its person. ``days_after`` the scan is missing if either has no date."""
    left = pd.DataFrame({"scan": scans.index, "person": scans["person"].array, "scanned": scans["date"].array})
    pairs = left.astype({"person": object}).merge(rows.astype({"person": object}), on="person")
    return pairs.assign(days_after=(pairs["date"] - pairs["scanned"]).dt.days)


def nearest(scans: pd.DataFrame, rows: pd.DataFrame, window_days: int | None = WINDOW_DAYS) -> pd.DataFrame:
    """Before or after the scan; of two visits equally near, the earlier. With no window, dates are not needed."""
    pairs = pair_up(scans, rows)
    pairs["distance"] = pairs["days_after"].abs()
    if window_days is not None:
        pairs = pairs[pairs["distance"] <= window_days]
    return _first(pairs.sort_values(["distance", "date"], kind="stable"), scans, rows)


def latest_before(scans: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """However old, but not from after the day of the scan."""
    return _first(_not_later(scans, rows).sort_values("date", ascending=False, kind="stable"), scans, rows)


def ever_before(scans: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """The highest value up to the day of the scan: what was once in a medical history stays there."""
    return _not_later(scans, rows).groupby("scan")[_variables(rows)].max().reindex(scans.index)


def _not_later(scans: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    pairs = pair_up(scans, rows)
    # A scan with no date can only be trusted to follow screening, the person's first visit.
    first_visit = pairs["date"] == pairs.groupby("scan")["date"].transform("min")
    return pairs[(pairs["days_after"] <= 0) | (pairs["scanned"].isna() & first_visit)]


def _variables(rows: pd.DataFrame) -> list[str]:
    return list(rows.columns.drop(["person", "date"]))


def _first(ordered: pd.DataFrame, scans: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    return ordered.groupby("scan")[_variables(rows)].first().reindex(scans.index)
