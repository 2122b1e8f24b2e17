"""An explanation's files: tables, BrainNet Viewer's input, glass brains and ``report.html``."""

from pathlib import Path

import numpy as np
import pandas as pd

from adpipe._utils import files, tsv
from adpipe._utils.arrays import FloatArray
from adpipe.connectome.explaining import brainnet_viewer
from adpipe.connectome.explaining.explanation import SYNTHETIC, Explanation
from adpipe.connectome.explaining.results import SUMMARY
from adpipe.connectome.results import RESEARCH_ONLY, Results
from adpipe.evaluation.run_folder import FIGURES, REPORT
from adpipe.imaging.connectivity import square
from adpipe.reports import figures
from adpipe.reports.page import compile_templates, render

_TABLES = ("regions", "edges", "variables", "volumes", "attention")
_REGIONS_SHOWN = 15


def warm_up() -> None:
    from adpipe.reports import glass_brain

    glass_brain.warm_up()
    compile_templates("explanation.html")


def write_explanation(
    folder: Path, explanation: Explanation, results: Results, trust: float, centres_mm: FloatArray | None, top: int
) -> None:
    files.write_json(folder / SUMMARY, explanation.summary)
    for name in _TABLES:
        if (table := getattr(explanation, name)) is not None:
            tsv.write_frame(folder / f"{name}.tsv", table)
    edges = explanation.edges.sort_index()
    strongest = square(edges["attribution"].clip(0).where(edges["rank"] <= top, 0).to_numpy())
    brainnet_viewer.write_edges(folder / "edges.edge", strongest)
    drawn = {"regions": _intervals(explanation.regions, "region")}
    if explanation.variables is not None:
        drawn["variables"] = _intervals(explanation.variables, "variable")
    if explanation.volumes is not None:
        drawn["volumes"] = _intervals(explanation.volumes, "volume")
    if centres_mm is not None:
        drawn |= _write_on_brain(folder, explanation, centres_mm, strongest)
    figures.save_figures(folder / FIGURES, drawn)
    render(
        "explanation.html",
        folder / REPORT,
        explanation=explanation,
        summary=explanation.summary,
        results=results,
        title=results.title(results.model),
        trust=trust if results.settings.linear_path else None,
        connectivity=results.settings.connectivity,
        figures=drawn,
        n_shown=_REGIONS_SHOWN,
        top=top,
        research_only=RESEARCH_ONLY,
        synthetic=SYNTHETIC,
    )


def _intervals(table: pd.DataFrame, name: str) -> bytes:
    rows = {row[name]: (row["attribution"], row["low"], row["high"]) for _, row in table[:_REGIONS_SHOWN].iterrows()}
    return figures.intervals(rows, "Attribution", 0)


def _write_on_brain(
    folder: Path, explanation: Explanation, centres_mm: FloatArray, strongest: FloatArray
) -> dict[str, bytes]:
    from adpipe.reports import glass_brain

    regions = explanation.regions.sort_index()
    names, values = regions["region"].tolist(), regions["attribution"].to_numpy()
    brainnet_viewer.write_nodes(folder / "regions.node", centres_mm, names, values, regions["stable"].to_numpy())
    drawn = {
        "regions_brain": glass_brain.regions(centres_mm, values),
        "edges_brain": glass_brain.edges(centres_mm, strongest),
    }
    if explanation.attention is not None:
        attention = explanation.attention.sort_index()
        values, in_every_fold = (
            attention["attention"].to_numpy(),
            attention["folds_above"] == explanation.summary.n_folds,
        )
        brainnet_viewer.write_nodes(folder / "attention.node", centres_mm, names, values, np.asarray(in_every_fold))
        drawn["attention_brain"] = glass_brain.regions(centres_mm, values, neutral=1)
    return drawn
