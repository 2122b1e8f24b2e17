from pathlib import Path
from typing import Literal

import click

from adpipe.cli import _options

date_order_option = click.option(
    "--date-order",
    type=click.Choice(["mdy", "dmy"]),
    help="Whether 01/02/2024 has the month or the day first, for a table whose own dates do not show it.",
)


@click.command("clinical")
@click.argument("tables", nargs=-1, required=True, type=_options.EXISTING_PATH)
@_options.derivatives
@date_order_option
@click.option("--replace", is_flag=True, help="Start clinical.tsv afresh. Without this, the tables are added to it.")
def command(
    tables: tuple[Path, ...], derivatives: Path, date_order: Literal["mdy", "dmy"] | None, replace: bool
) -> None:
    """Join ADNI's CSV files, or your own table, to the scans.

    TABLES are CSV, TSV or xlsx files, or folders of them. ADNI's are recognised by their columns. Your own needs a
    participant_id column, and a scan_id or scan_date column if a person has several rows.
    """
    from adpipe.derivatives import Derivatives

    # A wrong folder is refused before pandas is imported.
    _ = Derivatives(derivatives).description

    from adpipe.clinical import build_clinical

    build_clinical(tables, derivatives, date_order=date_order, replace=replace)
