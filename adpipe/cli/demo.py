from pathlib import Path

import click

from adpipe.cli import _options


@click.command("demo")
@click.argument("folder", metavar="[DIR]", type=_options.FOLDER, default="demo")
@click.option("--people-per-stage", type=click.IntRange(3, 50), default=3, show_default=True, help="The cohort's size.")
def command(folder: Path, people_per_stage: int) -> None:
    """Write a small synthetic ADNI download to DIR, then run preprocess and train on it."""
    from adpipe.demo.run import demo

    demo(folder, people_per_stage)
