"""A comparison's rows: ``metrics.json``, ``comparison.tsv``, and what is printed."""

import msgspec
import pandas as pd

from adpipe import __version__
from adpipe._utils.progress import aligned
from adpipe.connectome.results import SYNTHETIC, short_title
from adpipe.connectome.sample.confounds import Confound
from adpipe.connectome.settings import TrainSettings
from adpipe.evaluation.metrics import Estimate, Evaluation
from adpipe.evaluation.outcomes import OUTCOMES, Kind
from adpipe.evaluation.store import FORMAT_VERSION

STAGE_TASKS = "stage_tasks"


class Fit(msgspec.Struct, kw_only=True):
    n_parameters: int
    # Summed over the folds
    seconds: float
    # The mean over the folds
    epochs: float
    settings: TrainSettings


class Row(msgspec.Struct, kw_only=True):
    # A group of models, "baselines" or "stage_tasks"
    group: str
    task: str
    model: str
    title: str
    evaluation: Evaluation
    # The task's linear baseline, and this row's scores minus its and minus the main model's.
    baseline: str
    minus_baseline: dict[str, Estimate]
    minus_main: dict[str, Estimate]
    # None for the baselines, which are fitted along with the main model.
    fit: Fit | None

    def flat(self, compared: tuple[str, ...]) -> dict[str, object]:
        cells: dict[str, object] = {
            "group": self.group,
            "task": self.task,
            "model": self.model,
            "title": self.title,
            "n_people": self.evaluation.n_groups,
            "n_scans": self.evaluation.n_samples,
            "n_parameters": self.fit and self.fit.n_parameters,
            "seconds": self.fit and round(self.fit.seconds, 2),
            "epochs": self.fit and self.fit.epochs,
            "baseline": self.baseline,
        }
        estimates = dict(self.evaluation.scores)
        for suffix, differences in (("minus_baseline", self.minus_baseline), ("minus_main", self.minus_main)):
            estimates |= {f"{name}_{suffix}": differences[name] for name in compared}
        for name, estimate in estimates.items():
            cells |= {name: estimate.value, f"{name}_low": estimate.low, f"{name}_high": estimate.high}
        return cells


class ComparisonResults(msgspec.Struct, kw_only=True):
    """What a comparison's ``metrics.json`` holds.

    Attributes
    ----------
    warnings, confounded, confounds
        As in the results of ``train``.
    rows : list of Row
        One for each model and task; ``table()`` gives them as a DataFrame.
    """

    warnings: list[str] = []
    confounded: bool = False
    confounds: list[Confound] = []
    format_version: int = FORMAT_VERSION
    adpipe_version: str = __version__
    target: str
    kind: Kind = "classes"
    classes: list[str]
    synthetic: bool
    features: list[str]
    volumes: list[str] = []
    rows: list[Row]
    # Models that are not in the table, and why.
    not_run: dict[str, str]
    notes: list[str]
    settings: TrainSettings

    def table(self) -> pd.DataFrame:
        """The rows of ``comparison.tsv``."""
        return pd.DataFrame([row.flat(OUTCOMES[self.kind].headline) for row in self.rows])

    def ranked(self) -> list[Row]:
        """The rows of the task that was asked about, from the best down."""
        rows = [row for row in self.rows if row.group != STAGE_TASKS]
        return sorted(rows, key=lambda row: -(row.evaluation.scores[row.evaluation.main_score].value or 0))

    def stage_tasks(self) -> list[Row]:
        return [row for row in self.rows if row.group == STAGE_TASKS and row.fit]

    def summary(self) -> str:
        """What ``adpipe compare`` prints."""
        named = [(row.model, row) for row in self.ranked()] + [(row.task, row) for row in self.stage_tasks()]
        first, _, main = OUTCOMES[self.kind].headline
        titles = [short_title(first), f"{short_title(main)} (95 % interval)"]
        rows = [["Split by person", *titles, f"{short_title(main)} minus {self.rows[0].baseline}", "seconds"]]
        for name, row in named:
            scores, seconds = row.evaluation.scores, f"{row.fit.seconds:.1f}" if row.fit else ""
            difference = "" if row.model == row.baseline else row.minus_baseline[main].text("+")
            rows.append([name, f"{scores[first].value:.3f}", scores[main].text(), difference, seconds])
        return "\n".join([*self.warnings, *aligned(rows), *([SYNTHETIC] if self.synthetic else [])])

    __repr__ = summary
