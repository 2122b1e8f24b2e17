"""Trains a cell-type classifier on small synthetic images, then asks it about new ones.

    python examples/microscopy.py [FOLDER]

The images are drawn here, so the score says nothing about real cells. The first run downloads 110 MB of weights.
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from adpipe.cells.predict import predict
from adpipe.cells.settings import CellSettings
from adpipe.cells.train import train

SIDE_PX = 128
PROCESSES = {"synthetic-round": 0, "synthetic-spindle": 2, "synthetic-star": 5}


def draw_field(n_processes: int, random: np.random.Generator) -> Image.Image:
    """Dark cell bodies, each with ``n_processes`` thin arms, on a noisy grey dish."""
    dish = Image.new("L", (SIDE_PX, SIDE_PX), 128)
    pen = ImageDraw.Draw(dish)
    for x, y in random.uniform(0, SIDE_PX, (random.integers(10, 16), 2)):
        for angle in random.uniform(0, 2 * np.pi) + np.linspace(0, 2 * np.pi, n_processes, endpoint=False):
            pen.line([x, y, x + 12 * np.cos(angle), y + 12 * np.sin(angle)], fill=70)
        pen.circle((x, y), random.uniform(2, 4), fill=60, outline=190)
    return Image.fromarray((np.asarray(dish) + random.normal(0, 4, dish.size)).clip(0, 255).astype(np.uint8))


def main(folder: Path) -> None:
    random = np.random.default_rng(0)
    (folder / "new").mkdir(parents=True, exist_ok=True)
    for name, n_processes in PROCESSES.items():
        (folder / "images" / name).mkdir(parents=True, exist_ok=True)
        for number in range(8):
            draw_field(n_processes, random).save(folder / "images" / name / f"{number}.png")
        draw_field(n_processes, random).save(folder / "new" / f"{name}.png")
    Image.radial_gradient("L").save(folder / "new" / "no-cells.png")

    # Small images need no enlarging.
    settings = CellSettings(transformer_px=SIDE_PX, cnn_px=SIDE_PX, altered_copies=12)
    metrics = train(folder / "images", output=folder / "run", settings=settings)
    print(f"Accuracy on synthetic images: {metrics['models']['hybrid']['scores']['accuracy']['value']:.0%}")
    print(predict(folder / "run", folder / "new").table[["image", "predicted", "unfamiliar"]].to_string(index=False))
    print(f"Report: {folder / 'run' / 'report.html'}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "microscopy-example"))
