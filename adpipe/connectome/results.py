"""``metrics.json``: the scores of a run, and the sentences that say what they mean."""

from collections.abc import Sequence

import msgspec

from adpipe import __version__
from adpipe._utils.progress import aligned
from adpipe.connectome.models.baselines import BASELINES
from adpipe.connectome.models.registry import MODELS
from adpipe.connectome.sample.confounds import Confound
from adpipe.connectome.settings import TrainSettings
from adpipe.evaluation.metrics import Estimate, Evaluation
from adpipe.evaluation.outcomes import OUTCOMES, SCORE_TITLES, Kind, Outcome
from adpipe.evaluation.store import FORMAT_VERSION

RESEARCH_ONLY = "adpipe is research software. Its output is not a diagnosis."
SYNTHETIC = "The data are synthetic. These scores test the software and say nothing about any disease."
NOT_ABOVE_CHANCE = "The model is not clearly above chance."
INFLATED = (
    "INFLATED: the paper's protocol augments and then splits by sample, so the same people are on both sides. "
    "It is for comparison with the published figure only, and is no estimate for new people."
)


class Comparison(msgspec.Struct, kw_only=True):
    """``first`` minus ``second``, on the same resampled people. A lead counts only from chance up."""

    question: str
    first: str
    second: str
    difference: dict[str, Estimate]
    verdict: str = "not judged"


class Inflated(msgspec.Struct, kw_only=True):
    warning: str = INFLATED
    evaluation: Evaluation


class PermutationTest(msgspec.Struct, kw_only=True):
    """The share of runs on shuffled labels, with the real run among them, that reached the real run's ``score``."""

    # What ``auc`` and ``shuffled_aucs`` hold.
    score: str = "auc"
    p_value: float
    auc: float
    shuffled_aucs: list[float]


class Results(msgspec.Struct, kw_only=True):
    """What a run's ``metrics.json`` holds.

    Attributes
    ----------
    warnings : list of str
        What to read before any score: confounds, circular features, or one class predicted for all.
    confounded : bool
    confounds : list of Confound
        The nuisance variables that predict the label, strongest first.
    circular : list of str
        Features that give the label away.
    kind : {"classes", "number", "event"}
    features, volumes : list of str
        The clinical variables, and the volumes from the T1.
    models : dict of Evaluation
        The model, then its baselines, always split by person. Each scan counts once.
    by_person : dict
        The same scores with each person counting once. Empty if nobody has a second scan.
    comparisons : list of Comparison
    copies : list of list of str
        Each set of scans that are one recording.
    """

    warnings: list[str] = []
    confounded: bool = False
    confounds: list[Confound] = []
    circular: list[str] = []
    format_version: int = FORMAT_VERSION
    adpipe_version: str = __version__
    derivatives: str | None = None
    model: str
    target: str
    kind: Kind = "classes"
    classes: list[str]
    synthetic: bool
    n_scans: int
    n_people: int
    # Scans, by reason
    left_out: dict[str, int]
    copies: list[list[str]] = []
    features: list[str]
    volumes: list[str] = []
    n_parameters: int
    models: dict[str, Evaluation]
    by_person: dict[str, dict[str, Estimate]] = {}
    comparisons: list[Comparison]
    # Of the out-of-fold probabilities
    calibration_error: float | None
    inflated: Inflated | None = None
    permutation_test: PermutationTest | None = None
    notes: list[str]
    settings: TrainSettings

    def score(self, name: str | None = None, model: str | None = None) -> float | None:
        """One held-out score of the model, or of a baseline; by default ``main_score``."""
        return self.models[model or self.model].scores[name or self.main_score].value

    @property
    def outcome_type(self) -> type[Outcome]:
        return OUTCOMES[self.kind]

    @property
    def main_score(self) -> str:
        """What verdicts go by: ``auc``, ``r`` or ``concordance``."""
        return self.models[self.model].main_score

    @property
    def score_titles(self) -> dict[str, str]:
        return titles_of_scores(self.models[self.model])

    @property
    def question(self) -> str:
        return question_of(self.target, self.classes, self.settings)

    @property
    def inputs(self) -> str:
        """What the model's scores rest on."""
        inputs = ["connectivity"]
        if self.features:
            inputs.append(f"{len(self.features)} clinical variable{'s' if len(self.features) > 1 else ''}")
        if self.volumes:
            inputs.append(f"{len(self.volumes)} volumes")
        return " and ".join(filter(None, [", ".join(inputs[:-1]), inputs[-1]]))

    def title(self, model: str) -> str:
        return title_of(model, self.kind)

    @property
    def chance_warning(self) -> str | None:
        return None if self.models[self.model].beats_chance else NOT_ABOVE_CHANCE

    def summary(self, heading: str = "Split by person") -> str:
        """What ``adpipe train`` prints."""
        shown, main = self.outcome_type.headline, self.main_score
        rows = [[f"{heading} (95 % interval)", *map(short_title, shown)]]
        rows += [[name, *(found.scores[score].text() for score in shown)] for name, found in self.models.items()]
        if self.by_person:
            rows.insert(2, ["  each person counted once", *(self.by_person[self.model][one].text() for one in shown)])
        if self.inflated:
            scores = self.inflated.evaluation.scores
            rows.insert(2, ["  INFLATED, split by sample", *(f"{scores[score].value:.3f}" for score in shown)])
        lines = [*self.warnings, *aligned(rows), "", f"The model's scores rest on {self.inputs}."]
        if self.kind == "event":
            lines.append(f"AUC and the Brier score are at {self.settings.horizon:g} months.")
        if kappa := self.models[self.model].scores.get("weighted_kappa"):
            lines.append(f"Weighted kappa over the ordered stages: {kappa.text()}.")
        lines += [
            f"{one.question}: {short_title(main)} {one.difference[main].text('+')}, {one.verdict}."
            for one in self.comparisons
        ]
        if test := self.permutation_test:
            lines.append(f"Permutation test within sites: p = {test.p_value:.3g} ({len(test.shuffled_aucs)} shuffles).")
        if self.chance_warning:
            lines.append(self.chance_warning)
        if self.inflated:
            lines.append(INFLATED)
        if self.synthetic:
            lines.append(SYNTHETIC)
        return "\n".join(lines)

    __repr__ = summary


def sample_warnings(confounds: Sequence[Confound], circular: Sequence[str], target: str) -> list[str]:
    """What makes every score of a sample suspect, whatever the model."""
    warnings = []
    if confounds:
        named = ", ".join(f"{confound.variable} (AUC {confound.auc:.2f})" for confound in confounds)
        warnings.append(
            f"CONFOUNDED: {target} can be predicted without the brain, from {named}. The scores may come from that. "
            "Match the sample, for instance with --where, before you credit them to the scans."
        )
    if circular:
        warnings.append(
            f"CIRCULAR: these features give {target} away, so scores that use them say nothing: {', '.join(circular)}. "
            "Take them out of --features."
        )
    return warnings


def one_class_warnings(evaluation: Evaluation) -> list[str]:
    if evaluation.only_prediction is None:
        return []
    return [
        f"The model predicts {evaluation.only_prediction} for every scan, so its accuracy is only that class's share."
    ]


def title_of(name: str, kind: Kind) -> str:
    """The name of a user's estimator is its title."""
    if name in MODELS:
        return MODELS[name].title.replace("logistic regression", OUTCOMES[kind].linear_model)
    return BASELINES.get(name, name)


def titles_of_scores(evaluation: Evaluation) -> dict[str, str]:
    """The columns of a page's table of models. Sensitivity and specificity have a table of their own."""
    shown = evaluation.scores.keys() - {"sensitivity", "specificity"}
    return {name: title for name, title in SCORE_TITLES.items() if name in shown}


def short_title(score: str) -> str:
    """For the terminal, and within a sentence."""
    return {"auc": "AUC", "r2": "R2", "mae": "MAE", "brier": "Brier score"}.get(score, score.replace("_", " "))


def question_of(target: str, classes: Sequence[str], settings: TrainSettings) -> str:
    """For a page's title."""
    return " / ".join(classes) or (settings.conversion or "").replace("-", " ") or target
