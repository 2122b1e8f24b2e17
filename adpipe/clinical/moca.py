"""The Montreal Cognitive Assessment's total, from its items. ADNI-GO and ADNI-2 recorded no total."""

import numpy as np
import pandas as pd

from adpipe.clinical.sheet import YES_NO, Codes, Sheet

ONE_POINT_ITEMS = (
    *("TRAILS", "CUBE", "CLOCKCON", "CLOCKNO", "CLOCKHAN", "LION", "RHINO", "CAMEL", "DIGFOR", "DIGBACK"),
    *("REPEAT1", "REPEAT2", "ABSTRAN", "ABSMEAS", "DATE", "MONTH", "YEAR", "DAY", "PLACE", "CITY"),
)
SERIAL_ITEMS = tuple(f"SERIAL{number}" for number in range(1, 6))
RECALL_ITEMS = tuple(f"DELW{number}" for number in range(1, 6))
ITEMS = (*ONE_POINT_ITEMS, *SERIAL_ITEMS, *RECALL_ITEMS, "LETTERS", "FFLUENCY")

_POINTS_FOR_RIGHT_SUBTRACTIONS = np.array([0, 1, 2, 2, 3, 3])
_RECALL: Codes = {"0": 0.0, "1": 1.0, "2": 2.0, "3": 3.0, "incorrect": 0.0, "correct": 2.0, "correct with no cue": 1.0}


def read_moca(sheet: Sheet) -> pd.DataFrame:
    items = {name: sheet.code(name, YES_NO) for name in (*ONE_POINT_ITEMS, *SERIAL_ITEMS)}
    items |= {name: sheet.code(name, _RECALL) for name in RECALL_ITEMS}
    items |= {name: sheet.number(name) for name in ("LETTERS", "FFLUENCY")}
    return sheet.observe(moca=sheet.number("MOCA", high=31).fillna(score_moca(pd.DataFrame(items))))


def score_moca(items: pd.DataFrame) -> "pd.Series[float]":
    """0 to 30, with no point for education. A visit that lacks an item has no score: a partial sum would look ill."""
    right = items == 1  # A word recalled with a cue has code 2 or 3, and earns nothing.
    points = (
        right[[*ONE_POINT_ITEMS, *RECALL_ITEMS]].sum(axis=1)
        + _POINTS_FOR_RIGHT_SUBTRACTIONS[right[list(SERIAL_ITEMS)].sum(axis=1).to_numpy(dtype=int)]
        + (items["LETTERS"] < 2)
        + (items["FFLUENCY"] >= 11)
    )
    return points.astype(float).where(items[list(ITEMS)].notna().all(axis=1))
