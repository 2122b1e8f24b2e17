"""The model that ``train`` fits, whatever the outcome. torch is imported only for a network."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import pandas as pd

from adpipe._utils.arrays import Array, FloatArray, IntArray
from adpipe._utils.errors import AdpipeError
from adpipe.connectome.features import stored
from adpipe.connectome.features.connectivity import Connectivity
from adpipe.connectome.features.sites import LARGE_SITE, SiteEffects, number_sites
from adpipe.connectome.features.variables import ClinicalEncoder
from adpipe.connectome.models.linear import LinearFitter
from adpipe.connectome.models.registry import MODELS, Shape
from adpipe.connectome.models.shared_fits import fit_once
from adpipe.connectome.sample.scans import Scans, as_scans
from adpipe.connectome.sample.volumes import is_volume
from adpipe.connectome.settings import TrainSettings
from adpipe.evaluation.linear import Linear
from adpipe.evaluation.outcomes import Outcome
from adpipe.evaluation.store import fingerprint
from adpipe.imaging.connectivity import count_regions, square
from adpipe.nn.devices import choose_devices

if TYPE_CHECKING:
    from torch import nn

# The parts of the inputs
EDGES, CLINICAL, ANATOMY = "edges", "clinical", "anatomy"


class Inputs(NamedTuple):
    """What the model and its baselines get: ``(scans, edges)``, and clinical columns followed by any volumes."""

    edges: FloatArray
    clinical: FloatArray


class ConnectomeModel:
    """A linear fit to edges, clinical variables and volumes, with a network that corrects its logits.

    ``TransformerCNNClassifier`` documents the parameters and the attributes.
    """

    # What a network's output of 1 stands for.
    unit_ = 1.0
    # A folder in which the models of one sample share their fits.
    shared: Path | None = None

    def __init__(self, settings: TrainSettings, device: str = "auto", shared: Path | None = None) -> None:
        self.settings_ = settings
        self.device = device
        self.shared = shared

    def fit_outcome(
        self, X: Any, outcome: Outcome, groups: Any = None, checkpoint: Path | None = None, title: str = "Training"
    ) -> Self:
        """Fit every step to these scans alone. A long fit keeps its state in ``checkpoint``, and resumes from it."""
        settings = self.settings_
        self.takes_edges_ = _are_edges(X)
        scans = self._as_scans(X)
        if len(outcome.labels) != len(scans):
            raise AdpipeError(f"X has {len(scans)} scans and y has {len(outcome.labels)} labels.")
        self.regions_, self.n_outputs_, self.unit_ = scans.regions, outcome.n_outputs, outcome.unit
        encoder = SiteEffects(Connectivity("pearson"), "none") if self.takes_edges_ else edge_encoder(settings)
        self.edges_, edges = _fit_edges(encoder, scans, self.shared)
        names = [name for name in scans.features if (settings.volumes if is_volume(name) else settings.clinical)]
        self.clinical_ = ClinicalEncoder(sorted(names, key=is_volume)).fit(scans)
        inputs = Inputs(edges, self.clinical_.transform(scans))
        fitter = LinearFitter(
            outcome, scans.groups if groups is None else np.asarray(groups), settings.seed, self.shared
        )

        self.blocks_ = self.fit_blocks(fitter, inputs, scans) if settings.linear_path else {}
        if self.blocks_:
            linear = fitter.combine(list(self.blocks_.values()))
        else:
            start = np.zeros(self.n_outputs_) if outcome.kind == "classes" else outcome.prior
            n_inputs = inputs.edges.shape[1] + inputs.clinical.shape[1]
            linear = Linear(np.zeros((n_inputs, self.n_outputs_)), start, np.tile(start, (len(scans), 1)))
        self.coef_, self.intercept_ = linear.weights.T.astype(np.float32), linear.bias.astype(np.float32)
        self.network_: nn.Module | None = None
        self.trust_ = 1.0
        self.history_: dict[str, list[float]] = {}
        self.held_out_: tuple[IntArray, FloatArray] = np.arange(len(scans)), linear.held_out
        if MODELS[settings.model].network:
            # On its own training scans the path is all but perfect, so the network corrects its held-out logits.
            self._fit_network(fitter, inputs, linear.held_out, fingerprint(settings.seed, scans.ids), checkpoint, title)
        return self

    def fit_blocks(self, fitter: LinearFitter, inputs: Inputs, scans: Scans) -> dict[str, Linear]:
        """The linear fit to each of ``parts``."""
        batches = centred_batches(self.edges_, scans)
        blocks = {EDGES: fitter.edges(inputs.edges, self.regions_, self.settings_.mirror, batches)}
        for name, encoder in self._encoders().items():
            blocks[name] = fitter.variables(encoder, self.parts(inputs)[name], scans.features)
        return blocks

    def parts(self, inputs: Inputs) -> dict[str, FloatArray]:
        """The edges, the clinical columns and the volumes, as far as there are any."""
        parts, start = {EDGES: inputs.edges}, 0
        for name, encoder in self._encoders().items():
            parts[name] = inputs.clinical[:, start : start + sum(encoder.widths)]
            start += sum(encoder.widths)
        return parts

    def _encoders(self) -> dict[str, ClinicalEncoder]:
        variables = self.clinical_.variables_
        by_part = {
            CLINICAL: [variable for variable in variables if not is_volume(variable.name)],
            ANATOMY: [variable for variable in variables if is_volume(variable.name)],
        }
        return {name: ClinicalEncoder.of(some) for name, some in by_part.items() if some}

    def _fit_network(
        self, fitter: LinearFitter, inputs: Inputs, offsets: FloatArray, seed: str, checkpoint: Path | None, title: str
    ) -> None:
        from adpipe.connectome.models.fitting import NetworkFit, apply, start_network
        from adpipe.nn.turns import taking_turns

        with taking_turns(choose_devices(self.device, self.settings_.network_seconds(len(offsets)))[0]) as device:
            # Folds that started from the same weights would look alike whatever they learned.
            network = start_network(self.shape, self.settings_, self.edges_, int(seed[:15], 16)).to(device)
            matrices, in_units = square(inputs.edges), offsets / self.unit_
            fit = NetworkFit(
                network, self.settings_, matrices, inputs.clinical, in_units, fitter.outcome, fitter.groups
            )
            self.history_ = fit.train(checkpoint, title)
            self.trust_, bias = fit.weighting()
            if self.trust_:
                # Without validation people, the training scans are all that there is.
                rows = fit.validation_rows if len(fit.validation_rows) > 2 else np.arange(len(offsets))
                correction = self.trust_ * apply(network, matrices[rows], inputs.clinical[rows]) + bias
                self.held_out_ = rows, offsets[rows] + self.unit_ * correction
        self.network_, self.intercept_ = network, self.intercept_ + (self.unit_ * bias).astype(np.float32)

    def encode(self, X: Any) -> Inputs:
        """The scans as the model sees them."""
        scans = self._as_scans(X)
        return Inputs(self.edges_.transform(scans), self.clinical_.transform(scans))

    def logits(self, inputs: Inputs) -> FloatArray:
        """``(scans, outputs)`` from what ``encode`` gives: a logit a class, the number, or the log hazard."""
        logits = self.linear_logits(inputs)
        if self.network_ is None or not self.trust_:
            return logits
        from adpipe.connectome.models.fitting import apply
        from adpipe.nn.turns import taking_turns

        with taking_turns(next(self.network_.parameters()).device):
            return logits + self.trust_ * self.unit_ * apply(self.network_, square(inputs.edges), inputs.clinical)

    def attention(self, inputs: Inputs) -> FloatArray | None:
        """``(scans, regions)``: how much the network attends to each, if it has attention. An even share is 1."""
        if self.network_ is None:
            return None
        from adpipe.connectome.models.fitting import received_attention
        from adpipe.nn.turns import taking_turns

        with taking_turns(next(self.network_.parameters()).device):
            return received_attention(self.network_, square(inputs.edges))

    def linear_logits(self, inputs: Inputs) -> FloatArray:
        """The linear path's part of ``logits``."""
        return (np.hstack(inputs) @ self.coef_.T + self.intercept_).astype(float)

    @property
    def shape(self) -> Shape:
        return Shape(len(self.regions_), self.n_outputs_, self.clinical_.widths)

    @property
    def n_parameters(self) -> int:
        linear = self.coef_.size + self.intercept_.size if self.settings_.linear_path else 0
        return linear + sum(parameter.numel() for parameter in (self.network_.parameters() if self.network_ else ()))

    def _as_scans(self, X: Any) -> Scans:
        return as_scans(square(np.asarray(X, float)) if self.takes_edges_ else X)


def _are_edges(X: Any) -> bool:
    shape: tuple[int, ...] = getattr(X, "shape", ())
    if len(shape) == 2 and count_regions(shape[1]) * (count_regions(shape[1]) - 1) != 2 * shape[1]:
        raise AdpipeError(f"X has {shape[1]} columns, which no matrix's upper triangle has. Pass the scans themselves.")
    return len(shape) == 2


def _fit_edges(encoder: SiteEffects, scans: Scans, shared: Path | None) -> tuple[SiteEffects, FloatArray]:
    """The fitted encoder, and the edges of the scans that it was fitted to."""
    if shared is None:
        return encoder, encoder.fit_transform(scans)

    def fit() -> tuple[dict[str, Array], stored.EdgeRecipe]:
        return {"edges": encoder.fit_transform(scans), **stored.edge_arrays(encoder)}, stored.recipe_of(encoder)

    arrays, recipe = fit_once(shared, (scans.ids, vars(encoder.connectivity), encoder.method), fit, stored.EdgeRecipe)
    return stored.load_edge_encoder(recipe, number_sites(scans), arrays), arrays["edges"]


def centred_batches(edges: SiteEffects, scans: Scans) -> IntArray | None:
    """A number for each site whose own mean has been taken from its edges, and -1 for the scans of other sites."""
    if edges.method == "none":
        return None
    site = np.unique(scans.sites, return_inverse=True)[1]
    return np.where(pd.Series(scans.groups).groupby(site).transform("nunique") >= LARGE_SITE, site, -1)


def edge_encoder(settings: TrainSettings) -> SiteEffects:
    connectivity = Connectivity(settings.connectivity, robust=settings.robust, sharpen=settings.sharpen)
    if settings.harmonise == "combat":
        return SiteEffects(connectivity, "combat")
    return SiteEffects(connectivity, "means" if settings.centre_sites else "none")
