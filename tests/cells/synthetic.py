"""Synthetic fields of cells, and untrained networks small enough to run in milliseconds."""

import numpy as np
from PIL import Image
from scipy import ndimage

# Dark, bright and mixed cells of different shapes.
SHAPES = {"long": ((1, 3), [-1.0]), "round": ((2, 2), [1.0]), "tall": ((3, 1), [-1.0, 1.0])}
TINY = {
    "transformer": "test_vit",
    "transformer_px": 32,
    "transformer_depth": 2,
    "cnn": "test_efficientnet",
    "cnn_px": 64,
    "cnn_depth": 2,
    "altered_copies": 0,
    "folds": 3,
}


def field(seed, shape="round", size=(96, 96)):
    random = np.random.default_rng([seed, list(SHAPES).index(shape)])
    sigmas_px, signs = SHAPES[shape]
    cells = ndimage.gaussian_filter((random.random(size) < 0.01) * random.choice(signs, size), sigmas_px)
    return (120 + 100 * cells / np.abs(cells).max() + random.normal(0, 2, size)).round().astype(np.uint8)


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)
    return path


def class_folders(root, per_class=6):
    for shape in SHAPES:
        for number in range(per_class):
            save(root / shape / f"{shape[0]}{number}.png", field(number, shape))
    return root
