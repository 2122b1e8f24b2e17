"""Integrated gradients of one fold's model, for scans that it was not trained on."""

from __future__ import annotations

from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from adpipe._utils.arrays import FloatArray
from adpipe._utils.threads import in_threads
from adpipe.connectome.models.model import ConnectomeModel, Inputs
from adpipe.imaging.connectivity import square, upper_triangle
from adpipe.nn.devices import one_thread_per_operation

if TYPE_CHECKING:  # A linear model is explained without torch.
    from torch import Tensor, nn

# The steps along the path are doubled until the attributions add up to within this share of the model's output.
TOLERANCE = 0.02
_STEPS = (4, 8, 16, 32, 64, 128)
_SCANS_AT_ONCE = 32
# More would only wait for the GIL.
_MOST_THREADS = 4


@dataclass(frozen=True)
class Attributions:
    # (scans, edges) and (scans, clinical columns), in logits
    edges: FloatArray
    clinical: FloatArray
    # What each scan's attributions should add up to
    evidence: FloatArray

    @property
    def error(self) -> float:
        missed = self.edges.sum(axis=1) + self.clinical.sum(axis=1) - self.evidence
        return float(np.abs(missed).sum() / (np.abs(self.evidence).sum() or 1))


def integrated_gradients(
    model: ConnectomeModel, inputs: Inputs, typical_clinical: FloatArray, contrasts: FloatArray
) -> Attributions:
    """Shares out the change in each scan's ``logits @ contrast``, from the average scan to this one."""
    average = Inputs(np.zeros_like(inputs.edges[:1]), typical_clinical)
    change = ((model.logits(inputs) - model.logits(average)) * contrasts).sum(axis=1)
    # The linear path's gradient is the same all along the way.
    linear = (np.hstack(inputs) - np.hstack(average)) * (contrasts.astype(np.float32) @ model.coef_)
    n_edges = inputs.edges.shape[1]
    found = Attributions(linear[:, :n_edges], linear[:, n_edges:], change)
    if model.network_ is None or not model.trust_:
        return found
    for n_steps in _STEPS:
        through = _through_network(model.network_, inputs, typical_clinical, contrasts, n_steps)
        both = linear + model.trust_ * model.unit_ * through
        found = Attributions(both[:, :n_edges], both[:, n_edges:], change)
        if found.error <= TOLERANCE:
            break
    return found


def _through_network(
    network: nn.Module, inputs: Inputs, typical_clinical: FloatArray, contrasts: FloatArray, n_steps: int
) -> FloatArray:
    """By Gauss-Legendre quadrature, as Captum's default. Importing that takes longer than a small sample's sums."""
    import torch

    nodes, shares = np.polynomial.legendre.leggauss(n_steps)
    typical, parts = _on_device(typical_clinical, network), []

    def part_at(matrices: Tensor, clinical: Tensor, weights: Tensor, way: float) -> FloatArray:
        point = (way * matrices).requires_grad_(), (typical + way * (clinical - typical)).requires_grad_()
        by_cell, by_column = torch.autograd.grad(network(*point), point, weights, materialize_grads=True)
        cells, columns = by_cell * matrices, by_column * (clinical - typical)
        return np.hstack([upper_triangle((cells + cells.mT).cpu().numpy()), columns.cpu().numpy()])

    tensors = (_on_device(array, network) for array in (square(inputs.edges), inputs.clinical, contrasts))
    # Compiled layers use one core each, where torch's own would share the cores among themselves.
    is_compiled = typical.is_cpu and any(getattr(layer, "fused", False) for layer in network.modules())
    with one_thread_per_operation() if is_compiled else nullcontext(1) as cores:
        for batch in zip(*(tensor.split(_SCANS_AT_ONCE) for tensor in tensors), strict=True):
            along = in_threads(partial(part_at, *batch), (nodes + 1) / 2, min(cores, _MOST_THREADS))
            parts.append(sum(float(share) / 2 * part for share, part in zip(shares, along, strict=True)))
    return np.concatenate(parts)


def _on_device(array: FloatArray, network: nn.Module) -> Tensor:
    import torch

    return torch.from_numpy(array).float().to(next(network.parameters()).device)
