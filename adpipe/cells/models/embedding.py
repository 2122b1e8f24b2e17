"""Runs an encoder over image files."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from adpipe._utils.arrays import FloatArray, IntArray
from adpipe._utils.progress import progress_bar
from adpipe._utils.threads import in_threads
from adpipe.cells.models.frozen import frozen
from adpipe.cells.models.network import Encoder, rescale
from adpipe.nn.devices import one_thread_per_operation

Item = TypeVar("Item")

_GPU_BATCH = 32
_MAX_COPIES_PER_IMAGE = 4
_MAX_BLUR_PX = 1.2
_MAX_NOISE_SD = 0.5


def as_input(image: FloatArray, side_px: int) -> Tensor:
    """``(1, channels, side_px, side_px)``"""
    return rescale(torch.from_numpy(image)[None], side_px)


def embed(
    encoder: Encoder,
    items: Sequence[Item],
    load: Callable[[Item], FloatArray],
    description: str = "Embedding",
    quick: bool = False,
) -> FloatArray:
    """A row for each item, from the ``(channels, height, width)`` image that ``load`` makes of it.

    ``quick`` allows bfloat16. Predictions go without, so that a stored model answers alike on every CPU.
    """
    encoder.eval()
    on_cpu = encoder.device.type == "cpu"
    batches = _on_cpu(frozen(encoder, quick), items, load) if on_cpu else _on_gpu(encoder, items, load)
    rows = list(progress_bar(description, (row for batch in batches for row in batch), len(items)))
    return np.array(rows, np.float32).reshape(len(items), sum(encoder.widths))


def _on_cpu(encoder: Encoder, items: Sequence[Item], load: Callable[[Item], FloatArray]) -> Iterator[FloatArray]:
    """An image per core: it stays in that core's cache, and its embedding never depends on its neighbours."""

    @torch.inference_mode()
    def one(item: Item) -> FloatArray:
        return encoder(as_input(load(item), encoder.side_px)).numpy()

    with one_thread_per_operation() as cores:
        yield from in_threads(one, items, cores)


def _on_gpu(encoder: Encoder, items: Sequence[Item], load: Callable[[Item], FloatArray]) -> Iterator[FloatArray]:
    inputs = in_threads(lambda item: as_input(load(item), encoder.side_px).expand(1, 3, -1, -1), items)
    for start in range(0, len(items), _GPU_BATCH):
        batch = torch.cat([next(inputs) for _ in items[start : start + _GPU_BATCH]])
        with torch.inference_mode():
            embeddings = encoder(batch.to(encoder.device)).cpu().numpy()
        yield embeddings


def rows_to_alter(labels: IntArray, count: int, seed: int) -> IntArray:
    """About ``count`` rows, the same number of each class as far as it has images."""
    random = np.random.default_rng(seed)
    per_class = count // (labels.max() + 1) or min(count, 1)
    shuffled = [random.permutation(np.flatnonzero(labels == label)) for label in np.unique(labels)]
    return np.concatenate([np.tile(rows, _MAX_COPIES_PER_IMAGE)[:per_class] for rows in shuffled])


def alter(image: FloatArray, random: np.random.Generator) -> FloatArray:
    """The same cells on another day: turned, a little out of focus, and noisier.

    Training on such copies keeps the head from leaning on the dish's faint texture, which says which plate it is.
    """
    turned = np.rot90(image[:, :: random.choice([1, -1])], int(random.integers(4)), axes=(1, 2))
    blurred = ndimage.gaussian_filter(turned, random.uniform(0, _MAX_BLUR_PX), axes=(1, 2))
    noise = random.standard_normal(blurred.shape, np.float32) * np.float32(random.uniform(0, _MAX_NOISE_SD))
    return np.ascontiguousarray(blurred + noise * image.std(axis=(1, 2), keepdims=True))
