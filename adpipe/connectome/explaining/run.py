"""Explains a finished run of ``train``."""

from pathlib import Path
from typing import Any

from adpipe._utils.progress import log
from adpipe._utils.sideline import on_the_sideline
from adpipe.connectome.explaining.explanation import Explanation
from adpipe.connectome.settings import ExplainSettings
from adpipe.evaluation import store
from adpipe.evaluation.run_folder import EXPLANATION, METRICS, REPORT, RunFolder
from adpipe.nn.devices import check_device

_REPORT = "adpipe.connectome.explaining.report"


def explain(
    run: str | Path,
    derivatives: str | Path = "derivatives",
    output: str | Path | None = None,
    settings: ExplainSettings | None = None,
    *,
    recipe: str | Path | None = None,
    device: str = "auto",
    **overrides: Any,
) -> Explanation:
    """Rank the regions, edges and clinical variables that a trained model uses, and say which of them hold up.

    Parameters
    ----------
    run : path
        The folder that ``train`` wrote.
    derivatives : path
        The folder that it was trained on.
    output : path, optional
        By default ``RUN/explain``. An earlier explanation there is replaced.
    settings : ExplainSettings, optional
    recipe : path, optional
        A TOML file with an ``[explain]`` table.
    device : str
        ``"auto"``, ``"cpu"``, ``"cuda"`` or ``"cuda:N"``.
    **overrides
        Settings by name: ``top`` and ``atlas``.

    Returns
    -------
    Explanation
    """
    settings = ExplainSettings.resolve(settings, recipe, overrides)
    trained = RunFolder(run, "train")
    check_device(device)
    outdated = trained.outdated()
    with on_the_sideline(f"{_REPORT}:write_explanation", warm_up=f"{_REPORT}:warm_up") as write_explanation:
        # Importing nilearn takes as long as these and the explaining of a small sample together, so it starts first.
        from adpipe.connectome.explaining.held_out import attribute_held_out
        from adpipe.connectome.explaining.results import SUMMARY, summarise
        from adpipe.connectome.models.stored import MIGRATIONS
        from adpipe.connectome.results import RESEARCH_ONLY, Results
        from adpipe.derivatives import Derivatives
        from adpipe.imaging.space.parcellation import folder_parcellation

        results, folder = store.read_json(trained.root / METRICS, Results, MIGRATIONS), Derivatives(derivatives)
        atlas = folder_parcellation(folder, settings.atlas)
        held_out = attribute_held_out(trained.root, results, folder, device)
        explanation = summarise(held_out, results)
        if outdated:
            explanation.summary.warnings.insert(0, outdated)
        if atlas is None:
            explanation.summary.notes.append(
                "The regions' places are unknown, so there is no glass brain and no .node file. Give --atlas IMAGE."
            )
        centres_mm = atlas.centres_mm() if atlas else None
        explained = RunFolder(output or trained.root / EXPLANATION, EXPLANATION, SUMMARY)
        with explained.start(settings, trained.open().data_fingerprint, overwrite=True) as work:
            write_explanation(work, explanation, results, held_out.trust, centres_mm, settings.top)
    log.info(f"{explanation.text()}\n{RESEARCH_ONLY}\nReport: {explained.root / REPORT}")
    return explanation
