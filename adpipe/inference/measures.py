"""What is measured on each scan, in families whose members are tested together."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations_with_replacement

import numpy as np
import pandas as pd
from scipy import sparse

from adpipe._utils.arrays import FloatArray, IntArray
from adpipe._utils.processes import for_each_scan
from adpipe._utils.progress import progress_bar
from adpipe.imaging.connectivity import fisher_z
from adpipe.imaging.space.networks import Networks
from adpipe.inference.by_person import known_mean
from adpipe.inference.graph import GRAPH_MEASURES, graph_measures

EDGES = "edges"
_SCANS_AT_ONCE = 100


@dataclass(frozen=True)
class Family:
    """``names`` has a row for each measure, and ``values`` is ``(scans, measures)``.

    A measure lies in the ``parts`` that its row of ``parts_of`` numbers, whose grey matter it can be adjusted for.
    ``parts`` is ``(regions, parts)``, and 1 where a region belongs to a part.
    """

    names: pd.DataFrame
    values: FloatArray
    parts: FloatArray
    parts_of: IntArray


def measure(
    matrices: FloatArray, regions: Sequence[str], networks: Networks | None, graph_values: FloatArray
) -> dict[str, Family]:
    """From ``(scans, regions, regions)`` correlations, and their ``(scans, GRAPH_MEASURES)``."""
    edges = _edge_family(matrices, regions)
    whole_brain = np.ones((len(regions), 1)), np.zeros((len(GRAPH_MEASURES), 1), int)
    return {
        EDGES: edges,
        "regions": _region_family(edges, regions),
        "networks": _network_family(edges, networks),
        "graph": Family(pd.DataFrame({"measure": GRAPH_MEASURES}), graph_values, *whole_brain),
    }


def _edge_family(matrices: FloatArray, regions: Sequence[str]) -> Family:
    """Fisher's z, in the order of ``numpy.triu_indices``."""
    a, b = np.triu_indices(len(regions), 1)
    values = np.empty((len(matrices), len(a)), np.float32)
    for row, matrix in enumerate(matrices):
        values[row] = fisher_z(matrix.astype(float))[a, b]
    names = pd.DataFrame({"region_a": np.array(regions)[a], "region_b": np.array(regions)[b]})
    return Family(names, values, np.eye(len(regions)), np.column_stack([a, b]))


def _region_family(edges: Family, regions: Sequence[str]) -> Family:
    """Strength: the mean of a region's edges."""
    values = _means_of_sets(edges.values, edges.parts_of, len(regions))
    return Family(pd.DataFrame({"region": regions}), values, edges.parts, np.arange(len(regions))[:, None])


def _network_family(edges: Family, networks: Networks | None) -> Family:
    """The mean of the edges within each network and between each two. Where none is known, of all edges."""
    networks = networks or Networks(("All",) * len(edges.parts), "")
    names = networks.names
    numbers = np.array([names.index(name) for name in networks.of_region])
    pairs = np.array(list(combinations_with_replacement(range(len(names)), 2)))
    pair_of = np.zeros((len(names),) * 2, int)
    pair_of[*pairs.T] = pair_of[*pairs.T[::-1]] = np.arange(len(pairs))
    values = _means_of_sets(edges.values, pair_of[*numbers[edges.parts_of].T][:, None], len(pairs))
    table = pd.DataFrame(np.array(names)[pairs], columns=["network_a", "network_b"])
    return Family(table, values, np.eye(len(names))[numbers], pairs)


def graph_curves(matrices: FloatArray, densities: Sequence[float]) -> FloatArray:
    """``(scans, densities, GRAPH_MEASURES)``."""
    found = for_each_scan(partial(graph_measures, densities=densities), list(matrices))
    return np.array(list(progress_bar("Graph measures", found, len(matrices))))


def _means_of_sets(edges: FloatArray, sets_of_edge: IntArray, n_sets: int) -> FloatArray:
    """``(scans, sets)``. Each row of ``sets_of_edge`` numbers the sets that an edge is in.

    A scan that lacks some of a set's edges gets the set's usual mean plus its departure on the others, so that lacking
    a weakly connected region does not read as strong connectivity.
    """
    edge = np.arange(len(sets_of_edge)).repeat(sets_of_edge.shape[1])
    members = sparse.csr_array((np.ones(len(edge)), (edge, sets_of_edge.ravel())), shape=(edges.shape[1], n_sets))

    def means(values: FloatArray) -> FloatArray:
        with np.errstate(invalid="ignore"):
            return (np.nan_to_num(values) @ members) / (np.isfinite(values) @ members)

    usual = known_mean(edges)[None]
    starts = range(0, len(edges), _SCANS_AT_ONCE)
    return means(usual) + np.concatenate([means(edges[start : start + _SCANS_AT_ONCE] - usual) for start in starts])
