"""What ``explain`` returns. It imports no library, so that the slow imports can start side by side."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from adpipe._utils.progress import aligned

if TYPE_CHECKING:
    import pandas as pd

    from adpipe.connectome.explaining.results import Summary

SYNTHETIC = "The data are synthetic. This ranking tests the software and says nothing about any disease."


@dataclass(frozen=True, repr=False)
class Explanation:
    """What ``explain`` found. Each table is sorted by rank, and its index is the item's place in the atlas.

    Attributes
    ----------
    summary : Summary
        What ``explanation.json`` holds: the run's warnings, the verdict, and counts of stable inputs.
    regions, edges : pandas.DataFrame
    variables, volumes : pandas.DataFrame or None
        None without clinical variables, or without volumes.
    attention : pandas.DataFrame or None
        None for a model without attention over regions.
    """

    summary: Summary
    regions: pd.DataFrame
    edges: pd.DataFrame
    variables: pd.DataFrame | None
    attention: pd.DataFrame | None
    volumes: pd.DataFrame | None

    def text(self) -> str:
        """What ``adpipe explain`` prints."""
        lines = self.summary.warnings + _first_ten(self.regions, "region")
        if self.variables is not None:
            lines += _first_ten(self.variables, "variable")
        if self.volumes is not None:
            lines += _first_ten(self.volumes, "volume")
        lines += [self.summary.verdict, *self.summary.notes]
        return "\n".join([*lines, SYNTHETIC] if self.summary.synthetic else lines)

    __repr__ = text


def _first_ten(table: pd.DataFrame, name: str) -> list[str]:
    rows = [[name.capitalize(), "attribution", "rank by fold", "stable"]]
    for row in table.head(10).to_dict("records"):
        ranks = f"{row['best_rank']} to {row['worst_rank']}"
        rows.append([row[name], f"{row['attribution']:+.4f}", ranks, "yes" if row["stable"] else "no"])
    return [*aligned(rows), ""]
