"""What adpipe scores when the labels mean nothing, and whether it says so when they mean the wrong thing.

    python benchmarks/null_battery.py ABIDE [--work DIR] [--draws 40] [--only TEXT] [--jobs 2]

ABIDE holds participants.csv and timeseries/. Each draw takes other people and other labels, and goes through the folds,
models, baselines and verdicts of ``adpipe train``. The score is the AUC for classes, r for a number and the concordance
index for a time to an event. The exit status is 1 if a design misses a limit by more than the sampling error of its
draws allows. --work keeps each draw, so that the same command resumes; name a new folder once adpipe has changed.
"""

import argparse
import importlib
import json
import re
import sys
import tempfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import stats

from adpipe._utils.files import write_text
from adpipe.connectome.cross_validation import FoldFit, FoldRecord
from adpipe.connectome.results import Results
from adpipe.connectome.sample.copies import group_copies
from adpipe.connectome.sample.folds import make_folds
from adpipe.connectome.sample.load import Sample
from adpipe.connectome.sample.scans import as_scans
from adpipe.connectome.scoring import score_run
from adpipe.connectome.settings import TrainSettings
from adpipe.derivatives import Description
from adpipe.evaluation.fold_runner import collect, fold_jobs, run_jobs
from adpipe.evaluation.metrics import CHANCE
from adpipe.evaluation.survival import event_times
from adpipe.imaging.space.atlas import AAL90, aal90_regions

DRAWS_OF_AN_EFFECT = 10
Random = np.random.Generator
# From all of ABIDE, the number of people and of classes, to a table with a row a scan and a column `label`.
Drawing = Callable[[pd.DataFrame, int, int, Random], pd.DataFrame]


@cache
def read_abide(folder: Path) -> pd.DataFrame:
    people = pd.read_csv(folder / "participants.csv").drop(columns="diagnosis")
    return people.assign(series=[np.load(folder / "timeseries" / f"{name}.npy") for name in people["participant_id"]])


def unequal_sites(abide: pd.DataFrame, n_people: int, n_classes: int, random: Random) -> pd.DataFrame:
    return abide.sample(n_people, random_state=random).assign(label=np.arange(n_people) % n_classes)


def one_site(abide: pd.DataFrame, n_people: int, n_classes: int, random: Random) -> pd.DataFrame:
    return unequal_sites(abide, n_people, n_classes, random).assign(site=None)


def matched_sites(
    size: int, real: bool, abide: pd.DataFrame, n_people: int, n_classes: int, random: Random
) -> pd.DataFrame:
    """Each site has as many of each class. A ``real`` site's people are from one scanner, and others from anywhere."""
    people = abide.sample(frac=1, random_state=random)
    scanner = people["site"] if real else pd.Series("mixed", people.index)
    people["site"] = scanner + "-" + (people.groupby(scanner).cumcount() // size).astype(str)
    sizes = people["site"].value_counts()
    chosen = random.choice(sorted(sizes.index[sizes == size]), round(n_people / size), replace=False)
    people = people[people["site"].isin(chosen)]
    return people.assign(label=people.groupby("site").cumcount() % n_classes)


def white_noise(abide: pd.DataFrame, n_people: int, n_classes: int, random: Random) -> pd.DataFrame:
    people = matched_sites(4, False, abide, n_people, n_classes, random)
    return people.assign(series=[random.normal(size=series.shape) for series in people["series"]])


def repeat_visits(abide: pd.DataFrame, n_people: int, n_classes: int, random: Random) -> pd.DataFrame:
    """One to three stretches of a run stand in for a person's visits."""
    people = unequal_sites(abide[abide["series"].map(len) >= 170], n_people, n_classes, random)
    visits = [np.array_split(series, 3)[: random.integers(1, 4)] for series in people["series"]]
    return people.assign(series=visits).explode("series")


def copies(abide: pd.DataFrame, n_people: int, n_classes: int, random: Random) -> pd.DataFrame:
    """Half of the people come again under another id, rescaled, rounded and five frames short."""
    people = unequal_sites(abide, n_people, n_classes, random)
    again = people.sample(frac=0.5, random_state=random)
    series = [(3 * one[5:].astype(float)).round(1) for one in again["series"]]
    return pd.concat([people, again.assign(participant_id="again" + again["participant_id"], series=series)])


def rare_class(abide: pd.DataFrame, n_people: int, n_classes: int, random: Random) -> pd.DataFrame:
    """The last class has 3 of 40 people, or 7 of 200."""
    rows = np.arange(n_people)
    labels = np.where(rows < 2 + n_people // 40, n_classes - 1, rows % (n_classes - 1))
    return unequal_sites(abide, n_people, n_classes, random).assign(label=labels)


def confounded_by(variable: str, abide: pd.DataFrame, n_people: int, n_classes: int, random: Random) -> pd.DataFrame:
    """The classes are bands of a number that correlates 0.8 with the variable's normal scores."""
    people = unequal_sites(abide, n_people, n_classes, random)
    scores = stats.norm.ppf(people[variable].rank(method="first") / (n_people + 1))
    return people.assign(label=pd.qcut(0.8 * scores + 0.6 * random.normal(size=n_people), n_classes, labels=False))


def confounded_by_site(abide: pd.DataFrame, n_people: int, n_classes: int, random: Random) -> pd.DataFrame:
    """Sites of ten, each with nine people of one class."""
    people = matched_sites(10, True, abide, n_people, n_classes, random)
    site = people.groupby("site").ngroup()
    return people.assign(label=(site + (people.groupby("site").cumcount() == 0)) % n_classes)


def confounded_by_length(abide: pd.DataFrame, n_people: int, n_classes: int, random: Random) -> pd.DataFrame:
    people = unequal_sites(abide[abide["series"].map(len) >= 176], n_people, n_classes, random)
    series = [one[: 88 if label % 2 else 176] for one, label in zip(people["series"], people["label"], strict=True)]
    return people.assign(series=series)


def planted(size: int, abide: pd.DataFrame, n_people: int, n_classes: int, random: Random) -> pd.DataFrame:
    """In each class six other regions share a signal, of a tenth of their variance."""
    people = matched_sites(size, True, abide, n_people, n_classes, random)
    loadings = np.sqrt(0.1) * (np.arange(90) // 6 == people["label"].to_numpy()[:, None])
    pairs = zip(people["series"], loadings, strict=True)
    return people.assign(series=[one + random.normal(size=(len(one), 1)) * loading for one, loading in pairs])


def site_offsets(abide: pd.DataFrame, n_people: int, n_classes: int, random: Random) -> pd.DataFrame:
    """The label is the site's alone."""
    people = matched_sites(20, True, abide, n_people, n_classes, random)
    return people.assign(label=people.groupby("site").ngroup() % n_classes)


def _noise(table: pd.DataFrame, draw: Callable[..., np.ndarray]) -> np.ndarray:
    """One value for each real person, in all their visits and copies."""
    person = pd.factorize(table["participant_id"].str.removeprefix("again"))[0]
    return draw(size=person.max() + 1)[person]


def _standard_label(table: pd.DataFrame) -> np.ndarray:
    return stats.zscore(table["label"].to_numpy(float))


def as_number(table: pd.DataFrame, random: Random) -> np.ndarray:
    return 25 + 3 * _standard_label(table) + _noise(table, random.normal)


def as_events(table: pd.DataFrame, random: Random, hazard: float = 0.015) -> np.ndarray:
    """The class sets the hazard a month. People leave after one to eight years."""
    months = _noise(table, random.exponential) / (hazard * np.exp(1.5 * _standard_label(table)))
    followed = 12 + 84 * _noise(table, random.uniform)
    return event_times(months <= followed, np.minimum(months, followed))


def as_follow_up(table: pd.DataFrame, random: Random) -> np.ndarray:
    """All have one hazard, and the class sets how long they are followed."""
    months, followed = _noise(table, random.exponential) / 0.02, 12.0 * 2 ** table["label"].to_numpy(int)
    return event_times(months <= followed, np.minimum(months, followed))


@dataclass(frozen=True)
class Design:
    name: str
    draw: Drawing
    n_people: int
    n_classes: int
    # "null", "effect", or the variable that must be flagged
    truth: str = "null"
    settings: dict[str, object] = field(default_factory=dict)
    # Turns the classes into numbers or into times to an event.
    relabel: Callable[[pd.DataFrame, Random], np.ndarray] | None = None

    def drawn(self, abide: Path, number: int) -> tuple[Sample, TrainSettings]:
        random = np.random.default_rng([zlib.crc32(self.name.encode()), self.n_people, self.n_classes, number])
        table = self.draw(read_abide(abide), self.n_people, self.n_classes, random).reset_index(drop=True)
        settings = TrainSettings(**{"model": "linear_path", "seed": number} | self.settings).for_model()
        sample = as_sample(table, self.n_classes)
        if self.relabel:
            labels = self.relabel(table, random)
            sample = replace(
                sample, labels=labels, classes=[], horizon=settings.horizon if labels.dtype.names else None
            )
        return sample, settings

    def results(self, abide: Path, number: int) -> Results:
        sample, settings = self.drawn(abide, number)
        with tempfile.TemporaryDirectory() as folder:
            fit = FoldFit(sample, settings, baselines=True, keep_model=False)
            jobs = fold_jobs(fit, make_folds(sample, settings), Path(folder))
            run_jobs(jobs, n_workers=1)
            return score_run(sample, settings, collect(jobs, FoldRecord))

    def outcome(self, abide: Path, number: int) -> dict[str, float]:
        if self.truth not in ("null", "effect"):
            # A run is flagged before anything is fitted.
            return {"flagged": self.truth in [one.variable for one in self.drawn(abide, number)[0].confounds]}
        results = self.results(abide, number)
        score, chance = results.models[results.model].scores[results.main_score], CHANCE[results.main_score]
        return {
            "score": np.nan if score.value is None else score.value,
            "chance": chance,
            "nuisance": results.score(model="nuisance_only"),
            # With no event, there is no score and no claim.
            "covers": score.value is None or score.low <= chance <= score.high,
            "better": any(comparison.verdict == "better" for comparison in results.comparisons),
            "flagged": bool(results.confounds),
        }

    @property
    def title(self) -> str:
        return f"{self.name} | {self.n_people} | {'' if self.relabel else self.n_classes}"

    def kept_outcome(self, abide: Path, number: int, work: Path | None) -> dict[str, float]:
        if work is None:
            return self.outcome(abide, number)
        path = work / re.sub(r"\W+", "-", self.title).strip("-") / f"{number}.json"
        if not path.exists():
            write_text(path, json.dumps(self.outcome(abide, number)))
        return json.loads(path.read_text())


def as_sample(table: pd.DataFrame, n_classes: int) -> Sample:
    scans = as_scans(table["series"].tolist())
    regions = list(aal90_regions()[: len(scans.regions)])
    table = table.drop(columns="series").assign(scan_id=scans.ids, frames_kept=scans.table["frames_kept"])
    groups = group_copies(scans.pearson, table["participant_id"].to_numpy(str))[0]
    scans = replace(scans, table=table, regions=regions, groups=groups)
    source = Description(origin="import", atlas=AAL90, regions=regions)
    left_out = pd.DataFrame(columns=["reason"])
    return Sample(scans, table["label"].to_numpy(int), list("ABCDEF"[:n_classes]), "label", {}, source, left_out)


def designs() -> list[Design]:
    found, combat, network = [], {"harmonise": "combat"}, {"model": "transformer_cnn"}
    for n_people in (40, 200):
        for n_classes, sizes in ((2, (4, 8, 20)), (6, (6, 18))):
            add = partial(_add, found, n_people, n_classes)
            for size in sizes:
                add(f"matched sites of {size}", partial(matched_sites, size, True))
            add(f"matched sites of {sizes[0]}, mixed scanners", partial(matched_sites, sizes[0], False))
            add("unequal sites", unequal_sites)
            add("repeat visits", repeat_visits)
            add("copies", copies)
            add("a rare class", rare_class)
            add(f"ComBat, matched sites of {sizes[-1]}", partial(matched_sites, sizes[-1], True), settings=combat)
            add("planted effect", partial(planted, sizes[0]), "effect")
        add = partial(_add, found, n_people, 2)
        add("one site", one_site)
        add("white noise, matched sites of 4", white_noise)
        add("ComBat, matched sites of 8, mixed scanners", partial(matched_sites, 8, False), settings=combat)
        add("the network, matched sites of 4", partial(matched_sites, 4, True), settings=network)
        add("confound: age", partial(confounded_by, "age"), "age")
        add("confound: motion", partial(confounded_by, "mean_fd"), "mean_fd")
        add("confound: site", confounded_by_site, "site")
        add("confound: run length", confounded_by_length, "frames_kept")
    return found + other_outcomes()


def other_outcomes() -> list[Design]:
    """Four classes, turned into a number or into a hazard."""
    found: list[Design] = []
    for n_people in (40, 200):
        add = partial(_add, found, n_people, 4)
        for kind, relabel in (("number", as_number), ("event", as_events)):
            for size in (4, 20):
                add(f"{kind}: matched sites of {size}", partial(matched_sites, size, True), relabel=relabel)
            add(f"{kind}: repeat visits", repeat_visits, relabel=relabel)
            # The rest share their code with the classes, and are run on the small sample only.
            if n_people == 40:
                add(f"{kind}: unequal sites", unequal_sites, relabel=relabel)
                add(f"{kind}: copies", copies, relabel=relabel)
                in_sites, combat = partial(matched_sites, 20, True), {"harmonise": "combat"}
                add(f"{kind}: ComBat, matched sites of 20", in_sites, settings=combat, relabel=relabel)
                add(f"{kind}: the network", unequal_sites, settings={"model": "transformer_cnn"}, relabel=relabel)
            add(f"{kind}: planted effect", partial(planted, 4), "effect", relabel=relabel)
            add(f"{kind}: confound: age", partial(confounded_by, "age"), "age", relabel=relabel)
            add(f"{kind}: confound: site", site_offsets, "site", relabel=relabel)
        add("event: few events", unequal_sites, relabel=partial(as_events, hazard=0.002))
        add("event: scans show the length of follow-up", partial(planted, 4), relabel=as_follow_up)
    return found


def _add(
    found: list[Design], n_people: int, n_classes: int, name: str, draw: Drawing, *more: str, **rest: object
) -> None:
    found.append(Design(name, draw, n_people, n_classes, *more, **rest))


def misses(design: Design, outcomes: pd.DataFrame, strictness: float = 0.025) -> list[str]:
    """The limits that are missed by more than sampling error, at a one-sided level of ``strictness``."""

    def is_over(events: pd.Series, rate: float) -> bool:
        return stats.binom.sf(events.sum() - 1, len(events), rate) < strictness

    if design.truth not in ("null", "effect"):
        return ["not flagged"] if is_over(~outcomes["flagged"], 0.1) else []
    lead = outcomes["score"] - outcomes["chance"]
    if design.truth == "effect":
        return ["not found"] if lead.mean() <= 3 * lead.sem() else []
    # r has twice the range of the other scores.
    allowed = 0.04 * (1 - outcomes["chance"].mean()) + stats.t.isf(strictness, len(outcomes) - 1) * lead.sem()
    checks = {
        "mean score": abs(lead.mean()) > allowed,
        "coverage": is_over(~outcomes["covers"], 0.1),
        "better": is_over(outcomes["better"], 0.1),
    }
    return [name for name, is_missed in checks.items() if is_missed]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("abide", type=Path)
    parser.add_argument("--work", type=Path)
    parser.add_argument("--draws", type=int, default=40)
    parser.add_argument("--first", type=int, default=0, help="the number of the first draw")
    parser.add_argument("--only", default="", help="designs whose 'name | people | classes' holds this")
    parser.add_argument("--jobs", type=int, default=1)
    arguments, n_missed = parser.parse_args(), 0
    print("| Design | People | Classes | Mean score ± SE | Nuisance | Covers chance | Better | Flagged | Missed |")
    print("|---" * 9 + "|")
    for design in designs():
        if arguments.only not in design.title:
            continue
        n_draws = min(arguments.draws, DRAWS_OF_AN_EFFECT) if design.truth == "effect" else arguments.draws
        numbers = range(arguments.first, arguments.first + n_draws)
        draws = (delayed(design.kept_outcome)(arguments.abide, number, arguments.work) for number in numbers)
        outcomes = pd.DataFrame(Parallel(arguments.jobs)(draws))
        missed, scores = misses(design, outcomes), " | "
        if "score" in outcomes:
            score = outcomes["score"]
            scores = f"{score.mean():.3f} ± {score.sem():.3f} | {outcomes['nuisance'].mean():.2f}"
        names = ("covers", "better", "flagged")
        counts = " | ".join(f"{outcomes[name].sum()}/{n_draws}" if name in outcomes else "" for name in names)
        print(f"| {design.title} | {scores} | {counts} | {', '.join(missed)} |", flush=True)
        n_missed += bool(missed)
    print(f"\nDesigns that miss a limit: {n_missed}.")
    sys.exit(n_missed > 0)


if __name__ == "__main__":
    # Workers find a cached function only in a module that they can import by name.
    importlib.import_module(Path(__file__).stem).main()
