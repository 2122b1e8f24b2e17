"""Removing scanner effects from edges, in a way that cannot carry labels from training people to test people.

A test scan is shifted by what was learned from its site's training scans. If the result still correlates with those
scans, in either direction, a model reads their labels in it; and where a site has as many of each class, those labels
give the test scan's away. Two shifts leave no such correlation: the site's plain mean, and the best linear prediction
of the site's effect. Any other amount of shrinkage does.
"""

from copy import copy
from typing import Any, Literal, Self

import numpy as np
import scipy

from adpipe._utils.arrays import Array, FloatArray, IntArray
from adpipe._utils.errors import AdpipeError
from adpipe.connectome.features.connectivity import Connectivity
from adpipe.connectome.sample.scans import Scans, as_scans

# The plain mean costs a site one person's worth of data, which a smaller site cannot spare.
LARGE_SITE = 10


class SiteEffects:
    """Turn scans into edges with each site's effect taken out, centred, and scaled by one factor for all edges.

    ``X`` is ``load_cohort(...).X``, which knows each scan's site. No label is used. A scan from a site that was not
    fitted is only centred and scaled.

    Parameters
    ----------
    connectivity : Connectivity, optional
        What makes the edges; by default ``Connectivity()``.
    method : {"means", "combat", "none"}
        ``"means"`` subtracts the mean of a site of ten people or more, and from a smaller site the part of its mean
        that is not noise. ``"combat"`` also evens out the large sites' variances (Johnson et al. 2007).

    Attributes
    ----------
    connectivity_ : Connectivity
    mean_ : ndarray of shape (edges,)
    spread_ : float
    batch_of_site_ : dict
        Each site's row of the next two, whose last row is for other sites.
    shift_, stretch_ : ndarray of shape (sites + 1, edges)
    """

    def __init__(
        self, connectivity: Connectivity | None = None, method: Literal["means", "combat", "none"] = "means"
    ) -> None:
        self.connectivity = connectivity
        self.method = method

    def fit(self, X: Any, y: object = None) -> Self:
        """Find the edges' centre and scale, and each site's effect. ``y`` is not used."""
        self.fit_transform(X)
        return self

    def fit_transform(self, X: Any, y: object = None) -> FloatArray:
        """Fit, and return the ``(scans, edges)`` of the same scans."""
        if self.method not in ("means", "combat", "none"):
            raise AdpipeError(f"method is means, combat or none, not '{self.method}'.")
        scans = as_scans(X)
        self.connectivity_ = copy(self.connectivity or Connectivity())
        edges = self.connectivity_.fit_transform(scans)
        self.mean_ = edges.mean(axis=0, dtype=float).astype(np.float32)
        # A scale for each edge would give the noisiest as much say as the rest.
        standard = edges - self.mean_
        self.spread_ = np.float32(np.sqrt(np.einsum("ij,ij->", standard, standard, dtype=float) / standard.size) or 1)
        standard /= self.spread_
        names, site = np.unique(scans.sites, return_inverse=True)
        self.batch_of_site_ = number_sites(scans)
        self.shift_ = np.zeros((len(names) + 1, edges.shape[1]), np.float32)
        self.stretch_ = np.ones((len(names) + 1, 1), np.float32)
        if self.method != "none" and len(names) > 1:
            self.shift_[:-1] = site_shifts(standard, site, scans.groups)
            if self.method == "combat":
                self.stretch_ = np.ones_like(self.shift_)
                self.stretch_[:-1] = site_stretches(standard, site, scans.groups)
        return self._without_sites(standard, scans)

    def transform(self, X: Any) -> FloatArray:
        """Return ``(scans, edges)``. A scan's row does not depend on the other scans in ``X``."""
        scans = as_scans(X)
        return self._without_sites((self.connectivity_.transform(scans) - self.mean_) / self.spread_, scans)

    def _without_sites(self, standard: FloatArray, scans: Scans) -> FloatArray:
        batches = [self.batch_of_site_.get(site, -1) for site in scans.sites]
        return (standard - self.shift_[batches]) / self.stretch_[batches]


def number_sites(scans: Scans) -> dict[str, int]:
    return {name: batch for batch, name in enumerate(np.unique(scans.sites).tolist())}


def site_shifts(edges: FloatArray, site: IntArray, people: Array) -> FloatArray:
    """``(sites, edges)`` from centred edges. A person counts once, however many scans they have."""
    members = [_person_means(edges[site == one], people[site == one]) for one in range(site.max() + 1)]
    sizes = np.array([len(rows) for rows in members])
    means = np.stack([rows.mean(axis=0) for rows in members])
    small = sizes < LARGE_SITE
    share = _site_share([rows for rows in members if len(rows) < LARGE_SITE] if small.sum() > 1 else members)
    return means * np.where(small, sizes * share / (sizes * share + 1 - share), 1)[:, None]


def _person_means(edges: FloatArray, people: Array) -> FloatArray:
    _, person, n_scans = np.unique(people, return_inverse=True, return_counts=True)
    shares = (1 / n_scans[person]).astype(np.float32)
    return scipy.sparse.csr_array((shares, (person, np.arange(len(person))))) @ edges


def _site_share(members: list[FloatArray]) -> float:
    """The share of the edges' variance that people of one site have in common: ANOVA's intraclass correlation."""
    sizes, means = np.array([len(rows) for rows in members]), np.stack([rows.mean(axis=0) for rows in members])
    n_people, n_sites = sizes.sum(), len(sizes)
    within = sum(len(rows) * rows.var(axis=0).sum(dtype=float) for rows in members)
    if not within:
        return 0.0
    between = sizes @ np.square(means - sizes @ means / n_people).sum(axis=1)
    ratio = between / (n_sites - 1) / (within / (n_people - n_sites))
    typical_size = (n_people - sizes @ sizes / n_people) / (n_sites - 1)
    return float(max(ratio - 1, 0) / (ratio + typical_size - 1))


def site_stretches(edges: FloatArray, site: IntArray, people: Array) -> FloatArray:
    """ComBat's scale for each large site and edge, under an inverse-gamma prior fitted across edges."""
    stretches = np.ones((site.max() + 1, edges.shape[1]))
    large = [one for one in range(len(stretches)) if len(set(people[site == one])) >= LARGE_SITE]
    if len(large) < 2:
        return stretches
    sizes = np.bincount(site)[large, None]
    variances = np.stack([edges[site == one].var(axis=0, ddof=1, dtype=float) for one in large]) + 1e-8
    variances /= np.average(variances, axis=0, weights=sizes[:, 0] - 1)
    mean = variances.mean(axis=1, keepdims=True)
    shape = 2 + mean**2 / (variances.var(axis=1, keepdims=True) + 1e-12)
    stretches[large] = np.sqrt((mean * (shape - 1) + (sizes - 1) * variances / 2) / ((sizes - 1) / 2 + shape - 1))
    return stretches
