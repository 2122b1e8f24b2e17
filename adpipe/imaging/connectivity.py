"""Connectivity matrices from ``(frames, regions)`` time series.

A missing region is a column of NaN and a censored frame is a row of NaN.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
import scipy

from adpipe._utils.arrays import FloatArray, IntArray

_MAX_CORRELATION = 1 - 1e-7
# Keeps a matrix invertible when there are fewer frames than regions.
MIN_SHRINKAGE = 1e-3
# Up to this ratio of its eigenvalues, single precision gives a matrix's logarithm to four decimals or more.
_MOST_CONDITION_IN_SINGLE = 500


def pearson(series: FloatArray) -> FloatArray:
    """Plain correlations, with no shrinkage. A missing or flat region has NaN in its row and column."""
    kept = series[~np.isnan(series).all(axis=1)]
    usable = np.ptp(kept, axis=0) > 0
    matrix = np.full((series.shape[1],) * 2, np.nan)
    matrix[np.ix_(usable, usable)] = np.corrcoef(kept[:, usable], rowvar=False)
    return matrix


def fisher_z(matrix: FloatArray) -> FloatArray:
    """Fisher's z of one or more correlation matrices, kept finite, with a diagonal of 0. NaN stays NaN."""
    return np.arctanh(np.clip(matrix, -_MAX_CORRELATION, _MAX_CORRELATION)) * (1 - np.eye(matrix.shape[-1]))


def partial_correlation(series: FloatArray) -> FloatArray:
    """Each pair's correlation given all other regions, with Ledoit-Wolf shrinkage. Missing regions are NaN."""
    return partial_from_pearson(pearson(series), ledoit_wolf_shrinkage(series))


def partial_from_pearson(matrix: FloatArray, shrinkage: float) -> FloatArray:
    present = ~np.isnan(np.diag(matrix))
    block = np.ix_(present, present)
    precision = np.linalg.inv(shrink(matrix[block], max(shrinkage, MIN_SHRINKAGE)))
    scale = np.sqrt(np.diag(precision))
    partial = np.full(matrix.shape, np.nan)
    partial[block] = 2 * np.eye(len(scale)) - precision / np.outer(scale, scale)
    return partial


def standardised(series: FloatArray) -> FloatArray:
    """The uncensored frames with each region at mean 0 and variance 1; a missing or flat region is all 0."""
    kept = series[~np.isnan(series).all(axis=1)]
    usable = np.ptp(kept, axis=0) > 0
    return np.where(usable, (kept - kept.mean(axis=0)) / np.where(usable, kept.std(axis=0), 1), 0)


def ledoit_wolf_shrinkage(series: FloatArray) -> float:
    """The weight on the identity that minimises the correlation matrix's expected error (Ledoit and Wolf 2004)."""
    scores = standardised(series)
    scores = scores[:, scores.any(axis=0)]
    n_frames, n_regions = scores.shape
    energy = np.square(scores.T @ scores / n_frames).sum()
    noise = (np.square(np.square(scores).sum(axis=1)).mean() - energy) / n_frames
    return float(np.clip(noise / max(energy - n_regions, 1e-12), 0, 1))


def shrink(matrices: FloatArray, shrinkage: float | FloatArray) -> FloatArray:
    """Correlation matrices moved towards the identity, by one amount or by one each."""
    amount = np.asarray(shrinkage)[..., None, None]
    return (1 - amount) * matrices + amount * np.eye(matrices.shape[-1])


def robust_pearson(series: FloatArray) -> FloatArray:
    """Correlations once every frame is scaled to one length, so that a few violent moments cannot decide them."""
    frames = standardised(series)
    return pearson(frames / np.maximum(np.linalg.norm(frames, axis=1, keepdims=True), 1e-12))


def whitener(matrices: FloatArray) -> FloatArray:
    """The inverse square root of a centre of positive definite ``(scans, regions, regions)`` matrices.

    The centre is the geometric mean of their arithmetic and harmonic means. It is close to the Riemannian mean, and
    equal to it for two matrices, with no iteration.
    """
    root = _on_eigenvalues(matrices.mean(axis=0, dtype=float), np.sqrt)
    lapack = scipy.linalg.lapack
    upper = sum(lapack.dpotri(lapack.dpotrf(matrix)[0], overwrite_c=True)[0] for matrix in matrices) / len(matrices)
    mean_inverse = upper + np.triu(upper, 1).T
    between = _on_eigenvalues(root @ mean_inverse @ root, lambda values: values**-0.5)
    return _on_eigenvalues(root @ between @ root, lambda values: values**-0.5)


def tangent(matrix: FloatArray, whitening: FloatArray, sharpen: float = 1) -> FloatArray:
    """A positive definite matrix in the tangent space at the centre of ``whitener`` (Varoquaux et al. 2010).

    The result's eigenvalues are raised in size to the power ``sharpen``. A scan's many small departures from the centre
    are mostly sampling noise, so a power above 1 favours the few large ones.
    """
    near = whitening.astype(matrix.dtype)
    # NumPy would work in double precision, and take twice as long.
    values, vectors, _ = scipy.linalg.get_lapack_funcs("syevd", [matrix])(near @ matrix @ near)
    if matrix.dtype == np.float32 and values[0] < values[-1] / _MOST_CONDITION_IN_SINGLE:
        return tangent(matrix.astype(float), whitening, sharpen)
    logs = np.log(values)
    return (vectors * (np.sign(logs) * np.abs(logs) ** sharpen)) @ vectors.T


def completed(matrix: FloatArray, typical: FloatArray) -> FloatArray:
    """A missing region follows the others as it typically does, which keeps the matrix positive definite."""
    np.fill_diagonal(matrix, 1)
    unknown = np.isnan(matrix)
    if not unknown.any():
        return matrix
    missing = unknown.sum(axis=1) == len(matrix) - 1
    present = ~missing
    known = np.where(unknown, typical, matrix)[np.ix_(present, present)]
    typical_known = typical[np.ix_(present, present)]
    loadings = np.linalg.solve(typical_known, typical[present]).T
    return typical + loadings @ (known - typical_known) @ loadings.T


def without_negative_eigenvalues(matrix: FloatArray) -> FloatArray:
    """A thresholded, patched or mixed matrix made one that time series could have given; others are unchanged."""
    _, failed = scipy.linalg.lapack.dpotrf(matrix + MIN_SHRINKAGE / 10 * np.eye(len(matrix)), clean=False)
    return _on_eigenvalues(matrix, lambda values: np.maximum(values, 0)) if failed else matrix


def _on_eigenvalues(matrices: FloatArray, function: Callable[[FloatArray], FloatArray]) -> FloatArray:
    values, vectors = np.linalg.eigh(matrices)
    return (vectors * function(values)[..., None, :]) @ vectors.swapaxes(-1, -2)


def upper_triangle(matrices: FloatArray) -> FloatArray:
    """The edges of ``(..., regions, regions)`` matrices, row by row."""
    size = matrices.shape[-1]
    return matrices.reshape(*matrices.shape[:-2], size * size).take(_upper_cells(size), axis=-1)


@cache
def _upper_cells(n_regions: int) -> IntArray:
    return np.flatnonzero(~np.tri(n_regions, dtype=bool))


def square(edges: FloatArray) -> FloatArray:
    """Symmetric matrices with a diagonal of 0, from their upper triangles."""
    n_regions = count_regions(edges.shape[-1])
    edge_of_cell = np.zeros((n_regions, n_regions), int)
    edge_of_cell.flat[_upper_cells(n_regions)] = np.arange(1, edges.shape[-1] + 1)
    return np.insert(edges, 0, 0, axis=-1).take(edge_of_cell + edge_of_cell.T, axis=-1)


def count_regions(n_edges: int) -> int:
    return round((1 + (1 + 8 * n_edges) ** 0.5) / 2)
