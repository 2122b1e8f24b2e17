"""Gathers figures and tables into ``report.html``."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from adpipe._utils.arrays import FloatArray
from adpipe._utils.sideline import meanwhile
from adpipe.connectome.pages import tables
from adpipe.connectome.pages.figures import Drawn, score_figures, training_figures
from adpipe.connectome.pages.methods import training_methods, validation_methods
from adpipe.connectome.results import RESEARCH_ONLY, SYNTHETIC, Results
from adpipe.connectome.sample.load import Sample
from adpipe.connectome.scoring import Tested, age_gaps
from adpipe.evaluation.outcomes import SCORE_TITLES, Classes
from adpipe.evaluation.run_folder import FIGURES, REPORT
from adpipe.reports.citing import Methods
from adpipe.reports.figures import intervals, save_figures
from adpipe.reports.page import compile_templates, render
from adpipe.reports.sample import describe_sample
from adpipe.reports.table_files import save_tables


def warm_up() -> None:
    """The first figure loads fonts, and the first page compiles its templates."""
    intervals({"": (0, 0, 1)}, "")
    compile_templates("training.html")


def write_training_report(folder: Path, results: Results, sample: Sample, tested: Tested) -> None:
    text, gaps = training_methods(results, sample, tested), age_gaps(sample, tested, results.model)
    with meanwhile(lambda: score_figures(results, sample, tested, gaps)) as drawn:
        curves, by_fold = _save(folder, training_figures(tested)), tables.by_fold(results, sample, tested)
        save_tables(folder, [by_fold])
        shared = _shared_parts(folder, results, sample, tested, gaps, text)
        render(
            "training.html", folder / REPORT, curves=curves, by_fold=by_fold, figures=_save(folder, drawn()), **shared
        )


def write_validation_report(
    folder: Path, results: Results, sample: Sample, tested: Tested, gaps: FloatArray | None, trained: Results
) -> None:
    """Of a stored model on new people. ``trained`` are the results of the run that made it."""
    with meanwhile(lambda: score_figures(results, sample, tested, gaps)) as drawn:
        shared = _shared_parts(folder, results, sample, tested, gaps, validation_methods(results, sample, trained))
        render("validation.html", folder / REPORT, trained=trained, figures=_save(folder, drawn()), **shared)


def _save(folder: Path, drawn: Mapping[str, Drawn]) -> Mapping[str, Drawn]:
    save_figures(folder / FIGURES, {name: figure.svg for name, figure in drawn.items()})
    return drawn


def _shared_parts(
    folder: Path, results: Results, sample: Sample, tested: Tested, gaps: FloatArray | None, methods_text: str
) -> dict[str, object]:
    """Saves the files that both pages link to, and returns what they show."""
    details = tables.detail_tables(results, sample, tested, gaps)
    labels = _described_labels(sample)
    n_series = len(sample.scans.folder.read_scans()) if sample.scans.folder else 0
    # The features that the user named; the default ones would fill pages.
    table, more = sample.table, [name for name in sample.features if name in (results.settings.features or ())]
    if sample.horizon is not None:
        more.append("Months to conversion or censoring")
        table = table.assign(**{more[-1]: sample.labels["months"]})
    described = describe_sample(table, sample.scans.people, labels, sample.left_out, n_series, more)
    methods = Methods(methods_text, ["numpy", "scipy", "scikit-learn", *(["torch"] * results.settings.has_network)])
    by_site, all_scores = tables.people_by_site(sample, labels), tables.scores_table(results)
    save_tables(folder, [by_site, all_scores, *details.values()])
    described.save(folder)
    methods.save(folder)
    return {
        "results": results,
        "n_converters": None if sample.horizon is None else sample.n_converters,
        "title": results.title(results.model),
        "cards": _cards(results, sample),
        "scores": {results.title(name): evaluation.scores for name, evaluation in results.models.items()},
        "by_person": {results.title(name): scores for name, scores in results.by_person.items()},
        "score_titles": results.score_titles,
        "all_scores": all_scores,
        "details": details,
        "described": described,
        "by_site": by_site,
        "methods": methods,
        "settings": results.settings.flat(),
        "research_only": RESEARCH_ONLY,
        "synthetic": SYNTHETIC,
    }


def _described_labels(sample: Sample) -> pd.Series:
    if sample.horizon is not None:
        names = ["Censored", "Converted"]
        return pd.Series(
            pd.Categorical(np.where(sample.labels["event"], names[1], names[0]), names), name=sample.target
        )
    return pd.Series(pd.Categorical(sample.y, sample.classes) if sample.classes else sample.y, name=sample.target)


def _cards(results: Results, sample: Sample) -> list[tuple[str, object, str]]:
    """The title, the estimate, and the inputs that it rests on."""
    titles = {name: SCORE_TITLES[name] for name in reversed(results.outcome_type.headline)}
    if results.kind == "event":
        titles |= {name: f"{SCORE_TITLES[name]} at {sample.horizon:g} months" for name in ("auc", "brier")}
    if isinstance(sample.outcome, Classes) and len(sample.classes) == 2:
        titles["sensitivity"] = f"Sensitivity for {sample.classes[sample.outcome.positive]} at 0.5"
        titles["specificity"] = "Specificity at 0.5"
    scores = results.models[results.model].scores
    if "weighted_kappa" in scores:
        titles["weighted_kappa"] = SCORE_TITLES["weighted_kappa"]
    cards = [(title, scores[name], f"from {results.inputs}") for name, title in titles.items()]
    if (results.features or results.volumes) and "linear" in results.models:
        alone = results.models["linear"].scores[results.main_score]
        cards.append((SCORE_TITLES[results.main_score], alone, "from connectivity alone, by a linear model"))
    return list(cards)
