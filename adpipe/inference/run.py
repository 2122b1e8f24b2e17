"""``adpipe stats``."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from adpipe._utils.files import write_json
from adpipe._utils.progress import log
from adpipe._utils.sideline import on_the_sideline
from adpipe._utils.tsv import write_frame
from adpipe.derivatives import Derivatives
from adpipe.evaluation.run_folder import RunFolder
from adpipe.imaging.space.networks import region_networks
from adpipe.imaging.space.parcellation import folder_parcellation
from adpipe.inference.analysis import Analysis, analyse
from adpipe.inference.design import make_design, share_explained
from adpipe.inference.graph import GRAPH_MEASURES
from adpipe.inference.results import SUMMARY, SYNTHETIC, StatsResults
from adpipe.inference.settings import StatsSettings
from adpipe.inference.study import Study, load_study

# Beyond this share, intervals are over 1.4 times as wide as they would be in a matched sample.
_MUCH_EXPLAINED = 0.5


def stats(
    derivatives: str | Path = "derivatives",
    output: str | Path | None = None,
    settings: StatsSettings | None = None,
    *,
    recipe: str | Path | None = None,
    overwrite: bool = False,
    **overrides: Any,
) -> StatsResults:
    """Test where connectivity differs between groups, follows a variable or changes over time.

    Parameters
    ----------
    derivatives : path
        A folder that ``preprocess`` or ``import_connectomes`` wrote.
    output : path, optional
        The folder for the tables and the page. Default: ``stats/TASK``.
    settings : StatsSettings, optional
    recipe : path, optional
        A TOML file with a ``[stats]`` table.
    overwrite : bool
        Replace the results of another question, or of other data, that are in ``output``.
    **overrides
        Any of the settings by name, such as ``task="CN-vs-AD"`` or ``covariates="age,sex"``.

    Returns
    -------
    StatsResults
    """
    settings = StatsSettings.resolve(settings, recipe, overrides)
    folder = Derivatives(derivatives)
    atlas = folder_parcellation(folder, settings.atlas)
    networks = region_networks(folder.description.regions, atlas)
    study = load_study(folder, settings)
    design = make_design(study.people, study.outcome, study.covariates)
    run, fingerprint = RunFolder(output or Path("stats", settings.run_name), "stats", SUMMARY), study.fingerprint()
    report = on_the_sideline("adpipe.inference.report:write_report", *["adpipe.reports.glass_brain"] if atlas else [])
    overwrite = overwrite or run.holds(settings, fingerprint)
    with report as write_report, run.start(settings, fingerprint, overwrite) as work:
        analysis = analyse(study, design, networks, settings)
        results = StatsResults(
            folder=run.root,
            question=study.question,
            n_people=len(study.people.scans),
            n_scans=len(study.table),
            covariates=study.covariate_names,
            notes=_notes(study, analysis),
            **analysis.tables,
        )
        for name, table in (analysis.tables | {"graph_by_scan": _graph_by_scan(study, analysis, settings)}).items():
            write_frame(work / f"{name}.tsv", table)
        write_report(work, results, study, analysis, networks, atlas.centres_mm() if atlas else None, settings)
        summary = {name: getattr(results, name) for name in ("question", "n_people", "n_scans", "covariates", "notes")}
        write_json(work / SUMMARY, summary | {"counts": results.counts()})
    log.info(repr(results))
    return results


def _notes(study: Study, analysis: Analysis) -> list[str]:
    notes = [SYNTHETIC] if study.source.synthetic else []
    if (share := share_explained(analysis.design)) > _MUCH_EXPLAINED:
        notes.append(
            f"The covariates account for {100 * share:.0f} % of the variation in {study.target}, so the tests rest "
            "on what little is left, and on the covariates' effects being linear. Table 1 shows which differ."
        )
    if n_untested := analysis.tables["edges"]["p"].isna().sum():
        notes.append(f"Edges not tested, as too few people have them or they do not vary: {n_untested}.")
    return notes + study.notes


def _graph_by_scan(study: Study, analysis: Analysis, settings: StatsSettings) -> pd.DataFrame:
    ids = study.table[["scan_id", "participant_id"]].iloc[np.arange(len(study.table)).repeat(len(settings.densities))]
    values = analysis.graph_curves.reshape(-1, len(GRAPH_MEASURES)).T
    return ids.assign(
        density=np.tile(settings.densities, len(study.table)), **dict(zip(GRAPH_MEASURES, values, strict=True))
    )
