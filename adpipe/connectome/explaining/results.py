"""An explanation's tables, and the sentences that say how far to believe them."""

import msgspec
import numpy as np
import pandas as pd

from adpipe._utils.arrays import FloatArray
from adpipe.connectome.explaining.attribution import TOLERANCE
from adpipe.connectome.explaining.explanation import Explanation
from adpipe.connectome.explaining.held_out import HeldOut
from adpipe.connectome.explaining.ranking import chance_agreement, is_stable, rank_items
from adpipe.connectome.results import Results, short_title
from adpipe.connectome.sample.confounds import Confound
from adpipe.connectome.sample.volumes import region_of
from adpipe.evaluation.metrics import Estimate
from adpipe.evaluation.store import FORMAT_VERSION

SUMMARY = "explanation.json"


class Stability(msgspec.Struct, kw_only=True):
    """Of the ranking of regions, edges, variables or volumes."""

    n_items: int
    n_stable: int
    # The mean rank correlation between two folds
    agreement: float | None
    # Of all the attribution, in logits
    total: float


class Summary(msgspec.Struct, kw_only=True):
    """``explanation.json``."""

    warnings: list[str]
    confounds: list[Confound]
    format_version: int = FORMAT_VERSION
    model: str
    classes: list[str]
    synthetic: bool
    n_scans: int
    n_people: int
    n_folds: int
    # The name of the run's main score, which ``auc`` holds.
    score: str = "auc"
    auc: Estimate
    stability: dict[str, Stability]
    chance_agreement: float | None
    attention_agreement: float | None
    integration_error: float
    verdict: str
    notes: list[str]


def summarise(held_out: HeldOut, results: Results) -> Explanation:
    names, people = np.array(held_out.scans.regions), held_out.scans.groups
    first, second = np.triu_indices(len(names), 1)
    # Half of an edge goes to each of its ends, so that regions add up to the same total as edges.
    ends = np.eye(len(names), dtype=np.float32) / 2
    items: dict[str, tuple[dict[str, object], FloatArray]] = {
        "regions": ({"region": names}, held_out.edges @ (ends[first] + ends[second])),
        "edges": ({"region_1": names[first], "region_2": names[second]}, held_out.edges),
    }
    on_clinical, on_volumes = np.split(held_out.variables, [len(results.features)], axis=1)
    if results.features:
        items["variables"] = ({"variable": results.features}, on_clinical)
    if results.volumes:
        items["volumes"] = ({"volume": list(map(region_of, results.volumes))}, on_volumes)
    auc, n_folds = results.models[results.model].scores[results.main_score], len(set(held_out.folds))
    beats_chance = results.models[results.model].beats_chance
    tested = held_out.sides

    tables, stability = {}, {}
    for kind, (identity, values) in items.items():
        ranking = rank_items(values, people, held_out.folds, "attribution")
        table = _named(ranking.table, identity)
        table["stable"] = is_stable(table, n_folds) & beats_chance
        table["magnitude"] = np.abs(values).mean(axis=0)
        tables[kind] = table.assign(**{f"attribution_{name}": values[mine].mean(0) for name, mine in tested.items()})
        stability[kind] = Stability(
            n_items=len(table),
            n_stable=int(table["stable"].sum()),
            agreement=ranking.agreement,
            total=float(table["attribution"].sum()),
        )
    by_class = pd.DataFrame({name: held_out.inputs[mine].mean(axis=0) for name, mine in tested.items()})
    tables["edges"] = tables["edges"].assign(highest_in=by_class.idxmax(axis=1), lowest_in=by_class.idxmin(axis=1))

    attention_agreement = None
    if held_out.attention is not None:
        ranking = rank_items(held_out.attention, people, held_out.folds, "attention", neutral=1)
        # Attention depends on each fold's random start, so an interval over people would be too narrow.
        tables["attention"] = _named(ranking.table.drop(columns=["low", "high", "q_value"]), {"region": names})
        attention_agreement = ranking.agreement
    summary = Summary(
        warnings=list(results.warnings),
        confounds=results.confounds,
        model=results.model,
        classes=results.classes,
        synthetic=results.synthetic,
        n_scans=len(people),
        n_people=len(set(held_out.scans.people)),
        n_folds=n_folds,
        score=results.main_score,
        auc=auc,
        stability=stability,
        chance_agreement=chance_agreement(n_folds),
        attention_agreement=attention_agreement,
        integration_error=held_out.error,
        verdict=_verdict(stability, results),
        notes=_notes(held_out, results, n_folds),
    )
    ranked = {kind: table.sort_values("rank") for kind, table in tables.items()}
    return Explanation(
        summary,
        ranked["regions"],
        ranked["edges"],
        ranked.get("variables"),
        ranked.get("attention"),
        ranked.get("volumes"),
    )


def _named(table: pd.DataFrame, identity: dict[str, object]) -> pd.DataFrame:
    return pd.concat([table[["rank"]], pd.DataFrame(identity), table.drop(columns="rank")], axis=1)


def _verdict(stability: dict[str, Stability], results: Results) -> str:
    found, suspects = results.models[results.model], [*(one.variable for one in results.confounds), *results.circular]
    if not found.beats_chance:
        score = f"{short_title(found.main_score)} of {found.scores[found.main_score].text()}"
        return f"No stable ranking: with its {score}, the model is not clearly better than chance."
    if not any(kind.n_stable for kind in stability.values()):
        return "No stable ranking: the model beats chance, but no single input clearly carries it."
    counts = ", ".join(f"{one.n_stable} of {one.n_items} {kind}" for kind, one in stability.items())
    if suspects:
        return f"This ranking may only reflect {', '.join(suspects)}. What holds over people and folds: {counts}."
    return f"Stable over people and folds: {counts}. The rest may be noise."


def _notes(held_out: HeldOut, results: Results, n_folds: int) -> list[str]:
    notes = []
    if n_folds == 1:
        notes.append("The run has one fold, so stability is judged over people only.")
    if held_out.error > TOLERANCE:
        notes.append(f"The attributions are rough: in one fold they miss {held_out.error:.0%} of the model's output.")
    return notes
