"""Integrated gradients of one fold's model, for scans that it was not trained on."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from adpipe._utils.arrays import FloatArray
from adpipe.connectome.models.model import ConnectomeModel, Inputs
from adpipe.imaging.connectivity import square, upper_triangle

if TYPE_CHECKING:  # A linear model is explained without torch.
    from torch import Tensor, nn

# The steps along the path are doubled until the attributions add up to within this share of the model's output.
TOLERANCE = 0.02
_STEPS = (4, 8, 16, 32, 64, 128)
_SCANS_AT_ONCE = 32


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
    tensors = (_on_device(array, network) for array in (square(inputs.edges), inputs.clinical, contrasts))
    for matrices, clinical, weights in zip(*(tensor.split(_SCANS_AT_ONCE) for tensor in tensors), strict=True):
        cells, columns, from_typical = torch.zeros_like(matrices), torch.zeros_like(clinical), clinical - typical
        for way, share in zip((nodes + 1) / 2, shares / 2, strict=True):
            point = (way * matrices).requires_grad_(), (typical + way * from_typical).requires_grad_()
            slopes = torch.autograd.grad(network(*point), point, weights, materialize_grads=True)
            cells += share * slopes[0] * matrices
            columns += share * slopes[1] * from_typical
        parts.append(np.hstack([upper_triangle((cells + cells.mT).cpu().numpy()), columns.cpu().numpy()]))
    return np.concatenate(parts)


def _on_device(array: FloatArray, network: nn.Module) -> Tensor:
    import torch

    return torch.from_numpy(array).float().to(next(network.parameters()).device)
