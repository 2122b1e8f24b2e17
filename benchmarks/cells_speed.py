"""Wall time of ``adpipe cells train``, beside a plain script that cross-validates frozen timm embeddings.

python benchmarks/cells_speed.py KAGGLE_FOLDER

The folder holds train.csv and train/. The plain script groups nothing, saves no model and writes no report.
"""

import argparse
import tempfile
from pathlib import Path

from timing import time_python


def plain(folder: Path, cnn_px: int) -> None:
    import pandas as pd
    import timm
    import torch
    from PIL import Image
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_score
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler
    from torchvision import transforms

    table = pd.read_csv(folder / "train.csv", dtype=str).drop_duplicates("id")
    pictures = [Image.open(folder / "train" / f"{name}.png").convert("RGB") for name in table["id"]]
    normalise = transforms.Normalize(timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD)
    features = []
    for name, side_px in [("deit_small_patch16_224.fb_in1k", 224), ("efficientnet_b0.ra_in1k", cnn_px)]:
        network = timm.create_model(name, pretrained=True, num_classes=0).eval()
        prepare = transforms.Compose([transforms.Resize((side_px, side_px)), transforms.ToTensor(), normalise])
        batches = (torch.stack([*map(prepare, pictures[start : start + 8])]) for start in range(0, len(pictures), 8))
        with torch.inference_mode():
            features.append(torch.cat([network(batch) for batch in batches]))
    classifier = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    print(f"accuracy {cross_val_score(classifier, torch.cat(features, dim=1).numpy(), table['cell_type']).mean():.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--plain", type=int, metavar="PX", help="Run only the plain script, with the CNN at this size.")
    arguments = parser.parse_args()
    if arguments.plain:
        plain(arguments.folder, arguments.plain)
        return
    with tempfile.TemporaryDirectory() as run:
        time_python("adpipe cells train", "-m", "adpipe", "cells", "train", arguments.folder, "-o", run)
    for side_px in (448, 224):
        time_python(f"plain script, CNN at {side_px} px", __file__, arguments.folder, "--plain", side_px)


if __name__ == "__main__":
    main()
