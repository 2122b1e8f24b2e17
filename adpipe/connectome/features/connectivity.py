"""Scans as rows of edges."""

from typing import Any, Literal, Self

import numpy as np

from adpipe._utils.arrays import FloatArray
from adpipe._utils.errors import AdpipeError
from adpipe._utils.threads import one_blas_thread
from adpipe.connectome.sample.scans import Scans, as_scans
from adpipe.connectome.settings import TrainSettings
from adpipe.imaging import connectivity

# Ledoit and Wolf's estimate treats frames as independent, so it shrinks filtered series too little.
FIXED_SHRINKAGE = 0.2
_SCANS_AT_ONCE = 64


class Connectivity:
    """Turn each scan into its edges: the upper triangle of its connectivity matrix, row by row.

    ``X`` is ``load_cohort(...).X``, or any sequence of ``(frames, regions)`` time series or of correlation matrices.
    A missing region is imputed from the scans that were fitted.

    Parameters
    ----------
    kind : {"tangent", "pearson", "fisher_z", "partial"}
    robust : bool
        Scale every frame to one length before correlating. Not done unless every fitted scan has a time series.
    shrinkage : float or "auto"
        The weight on the identity before a matrix is inverted. ``"auto"`` is each scan's Ledoit-Wolf estimate, or 0.2
        with ``robust`` or without time series.
    sharpen : float
        The power to which the eigenvalues of a tangent matrix are raised in size.

    Attributes
    ----------
    kind_, robust_, sharpen_
        The parameters as they applied to these scans.
    shrinkage_ : float or None
        None is each scan's own estimate.
    typical_ : ndarray of shape (regions, regions)
        The mean matrix.
    whitening_ : ndarray of shape (regions, regions) or None
        The inverse square root of the centre of the tangent space.
    """

    def __init__(
        self,
        kind: str = "tangent",
        *,
        robust: bool = False,
        shrinkage: float | Literal["auto"] = "auto",
        sharpen: float = 1.0,
    ) -> None:
        self.kind = kind
        self.robust = robust
        self.shrinkage = shrinkage
        self.sharpen = sharpen

    def fit(self, X: Any, y: object = None) -> Self:
        """Find the mean matrix and the centre of the tangent space. ``y`` is not used."""
        with one_blas_thread():
            self._fit(as_scans(X))
        return self

    def fit_transform(self, X: Any, y: object = None) -> FloatArray:
        """Fit, and return the ``(scans, edges)`` of the same scans."""
        with one_blas_thread():
            return self._edges(self._fit(as_scans(X)))

    def transform(self, X: Any) -> FloatArray:
        """Return ``(scans, edges)``. A scan's row does not depend on the other scans in ``X``."""
        scans = as_scans(X)
        if len(scans.regions) != len(self.typical_):
            raise AdpipeError(f"These scans have {len(scans.regions)} regions, and {len(self.typical_)} were fitted.")
        if self.needs_series and scans.robust is None:
            raise AdpipeError("This connectivity was fitted to time series, and these scans are bare matrices.")
        with one_blas_thread():
            return self._edges(self._prepared(scans))

    @property
    def needs_series(self) -> bool:
        return self.robust_ or self.shrinkage_ is None

    def _fit(self, scans: Scans) -> FloatArray:
        checked = TrainSettings().replace(connectivity=self.kind, robust=self.robust, sharpen=self.sharpen)
        has_series = scans.robust is not None
        self.kind_ = checked.connectivity
        self.robust_ = checked.robust and has_series
        self.sharpen_ = checked.sharpen if self.kind_ == "tangent" else 1.0
        self.shrinkage_: float | None = FIXED_SHRINKAGE if self.shrinkage == "auto" else self.shrinkage
        if self.shrinkage == "auto" and self.kind_ in ("partial", "tangent") and has_series and not checked.robust:
            self.shrinkage_ = None
        self.typical_ = mean_matrix(self._matrices(scans))
        prepared = self._prepared(scans)
        self.whitening_ = connectivity.whitener(prepared) if self.kind_ == "tangent" else None
        return prepared

    def _matrices(self, scans: Scans) -> FloatArray:
        return scans.robust if self.robust_ and scans.robust is not None else scans.pearson

    def _prepared(self, scans: Scans) -> FloatArray:
        """Complete matrices; positive definite too, where they will be inverted."""
        matrices = self._matrices(scans)
        if self.kind_ in ("pearson", "fisher_z"):
            return np.where(np.isnan(matrices), self.typical_.astype(np.float32), matrices)
        amounts = scans.shrinkage if self.shrinkage_ is None else np.full(len(scans), self.shrinkage_)
        assert amounts is not None
        typical = connectivity.shrink(connectivity.without_negative_eigenvalues(self.typical_), 0.01)
        prepared = np.empty_like(matrices)
        for row, (matrix, amount) in enumerate(zip(matrices, amounts, strict=True)):
            valid = connectivity.without_negative_eigenvalues(connectivity.completed(matrix.astype(float), typical))
            prepared[row] = connectivity.shrink(valid, max(amount, connectivity.MIN_SHRINKAGE))
        return prepared

    def _edges(self, prepared: FloatArray) -> FloatArray:
        chunks = np.split(prepared, range(_SCANS_AT_ONCE, len(prepared), _SCANS_AT_ONCE))
        return np.concatenate([connectivity.upper_triangle(self._mapped(chunk)) for chunk in chunks], dtype=np.float32)

    def _mapped(self, matrices: FloatArray) -> FloatArray:
        if self.kind_ == "fisher_z":
            return connectivity.fisher_z(matrices.astype(float))
        if self.kind_ == "partial":
            return np.stack([connectivity.partial_from_pearson(matrix, 0) for matrix in matrices.astype(float)])
        if self.whitening_ is not None:
            return np.stack([connectivity.tangent(matrix, self.whitening_, self.sharpen_) for matrix in matrices])
        return matrices


def mean_matrix(matrices: FloatArray) -> FloatArray:
    """Each cell's mean over the scans that have it."""
    mean = matrices.mean(axis=0, dtype=float)
    gappy = matrices[:, np.isnan(mean)]
    mean[np.isnan(mean)] = np.nansum(gappy, axis=0, dtype=float) / np.maximum((~np.isnan(gappy)).sum(axis=0), 1)
    np.fill_diagonal(mean, 1)
    return mean
