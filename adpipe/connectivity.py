"""Connectivity matrices from ``(frames, regions)`` time series.

A missing region is a column of NaN and a censored frame is a row of NaN.
"""

import numpy as np

from adpipe.arrays import FloatArray


def pearson(series: FloatArray) -> FloatArray:
    """Plain correlations, with no shrinkage. A missing or flat region has NaN in its row and column."""
    kept = series[~np.isnan(series).all(axis=1)]
    usable = np.ptp(kept, axis=0) > 0
    matrix = np.full((series.shape[1],) * 2, np.nan)
    matrix[np.ix_(usable, usable)] = np.corrcoef(kept[:, usable], rowvar=False)
    return matrix
