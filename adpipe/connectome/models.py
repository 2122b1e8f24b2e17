"""Every model that ``--model`` can name. Adding a model is one entry in ``MODELS``."""

import importlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple


class Shape(NamedTuple):
    """What a network is built for."""

    n_regions: int
    n_classes: int
    # How many encoded columns each clinical variable has; empty without clinical data.
    variable_widths: tuple[int, ...]

    @property
    def n_clinical(self) -> int:
        return sum(self.variable_widths)


@dataclass(frozen=True)
class Model:
    """``network`` is ``module:callable`` within ``adpipe.connectome.networks``, imported only when it is built.

    It is called with ``(shape, settings, **options)`` and returns a torch module that maps matrices
    ``(batch, regions, regions)`` and clinical columns ``(batch, n_clinical)`` to logits. ``None`` is no network.
    """

    title: str
    network: str | None
    options: Mapping[str, Any] = field(default_factory=dict)
    # These take the place of settings that the user left at their default.
    defaults: Mapping[str, Any] = field(default_factory=dict)
    # Whether a training step can be replayed as a CUDA graph.
    graph_safe: bool = False
    # Settings that make the model what it is.
    fixed: Mapping[str, Any] = field(default_factory=dict)

    def builder(self) -> Callable[..., Any] | None:
        if self.network is None:
            return None
        module, _, name = self.network.partition(":")
        return partial(getattr(importlib.import_module(f"adpipe.connectome.networks.{module}"), name), **self.options)


def _transformer_cnn(title: str, **switches: bool) -> Model:
    return Model(title, "transformer_cnn:TransformerCNN", switches, graph_safe=True)


MODELS = {
    "transformer_cnn": _transformer_cnn("Transformer_CNN"),
    "cnn_only": _transformer_cnn("Transformer_CNN without attention", attention=False),
    "transformer_only": _transformer_cnn("Transformer_CNN without convolutions", convolution=False),
    "concatenation": _transformer_cnn("Transformer_CNN without the interaction", interaction=False),
    "linear_path": Model("Transformer_CNN's linear path alone", None, fixed={"linear_path": True}),
}
