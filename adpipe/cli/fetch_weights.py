import sys
from pathlib import Path

import click

from adpipe.cli import _options


@click.command("fetch-weights")
@click.argument("folder", metavar="[DIR]", type=_options.FOLDER, required=False)
@click.option("--only", metavar="A,B", help="Of antspynet, cells, cells-compare and compare. Default: all.")
@click.option("--backbone", "backbones", metavar="NAME", multiple=True, help="Also this timm model. May be repeated.")
def command(folder: Path | None, only: str | None, backbones: tuple[str, ...]) -> None:
    """Download all pretrained weights to DIR, for machines with no network.

    Those machines find them through $ADPIPE_WEIGHTS, which is also the default for DIR; without it, ~/.cache/adpipe.
    """
    from adpipe.fetching import fetch_weights

    groups = None if only is None else only.replace(",", " ").split()
    sys.exit(1 if fetch_weights(folder, groups, backbones).failed else 0)
