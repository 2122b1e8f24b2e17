"""Options that several commands share."""

from pathlib import Path

import click

ANY_PATH = click.Path(path_type=Path)
EXISTING_PATH = click.Path(exists=True, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)

derivatives = click.option(
    "-d", "--derivatives", type=FOLDER, default="derivatives", show_default=True, help="Folder of processed scans."
)
recipe = click.option("--recipe", metavar="NAME|FILE", help="A named set of settings, such as 'paper', or a TOML file.")


def _pairs(_context: click.Context, _option: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    for pair in given:
        if "=" not in pair:
            raise click.BadParameter(f"'{pair}' is not NAME=VALUE.")
    return {name.strip().replace("-", "_"): value for name, _, value in (pair.partition("=") for pair in given)}


any_setting = click.option(
    "--set", "extra", metavar="NAME=VALUE", multiple=True, callback=_pairs, help="Any setting, by its name in recipes."
)
