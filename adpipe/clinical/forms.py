"""ADNI's tables, told apart by their columns. File names mislead: FHQ is part of RECFHQ."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import pandas as pd

from adpipe.clinical import demographics, history, labels, moca
from adpipe.clinical.sheet import Sheet
from adpipe.tables import column_key

_PERSON = ("RID", "PTID")
_VISIT = ("VISCODE", "VISCODE2", "VISDATE", "EXAMDATE", "PHASE", "USERDATE", "update_stamp")
# No clinical form has these, so a table that does was put together by its user.
_OWN = ("participant_id", "scan_id", "stage", "Group", "label")


@dataclass(frozen=True)
class Form:
    name: str
    # The table has at least one column from each tuple.
    needs: tuple[tuple[str, ...], ...]
    read: Callable[[Sheet], pd.DataFrame]
    is_history: bool = False
    keep: tuple[str, ...] | None = None


COLLECTION = Form(
    labels.COLLECTION,
    (("Subject", "Subject ID"), labels.GROUP_COLUMNS, (*labels.IMAGE_COLUMNS, "Acq Date", "Description")),
    labels.read_collection,
)
ADNIMERGE = Form("ADNIMERGE", (("DX_bl",),), demographics.read_adnimerge, keep=demographics.ADNIMERGE_COLUMNS)
# ADNIMERGE is recognised first, since it shares columns with the forms it sums up. RECFHQ shares FHQSIB with FHQ.
CLINICAL_FORMS = (
    ADNIMERGE,
    Form("PTDEMOG", (("PTGENDER", "PTDOB", "PTDOBYY"),), demographics.read_ptdemog),
    Form("DXSUM", (("DIAGNOSIS", "DXCHANGE", "DXCURREN"), ("EXAMDATE", "VISDATE", "VISCODE")), labels.read_dxsum),
    Form("MOCA", (("MOCA", "CLOCKCON"), ("VISDATE", "VISCODE", "VISCODE2", "CLOCKCON")), moca.read_moca),
    Form("FHQ", (("FHQMOM", "FHQDAD"),), history.read_fhq, is_history=True),
    Form("RECFHQ", (("FHQSIB",), ("FHQSIBAD", "FHQGNDR", "RECNO")), history.read_recfhq, is_history=True),
    Form("FAMHXPAR", (("MOTHDEM", "FATHDEM"),), history.read_famhxpar, is_history=True),
    Form("FAMHXSIB", (("SIBDEMENT",),), history.read_famhxsib, is_history=True),
    Form("MEDHIST", (("MHPSYCH", "MH2NEURL", "MH4CARD"),), history.read_medhist, is_history=True),
    Form("INITHEALTH", (("IHSYMPTOM",),), history.read_inithealth, is_history=True),
    Form("REGISTRY", (("RGCONDCT", "RGSTATUS"),), Sheet.observe),
)


def has_any(header: Iterable[str], names: Iterable[str]) -> bool:
    return not set(map(column_key, header)).isdisjoint(map(column_key, names))


def recognise(header: list[str]) -> Form | None:
    candidates = (COLLECTION, *CLINICAL_FORMS) if is_adni_table(header) else (COLLECTION,)
    return next((form for form in candidates if all(has_any(header, names) for names in form.needs)), None)


def is_adni_table(header: list[str]) -> bool:
    """True also for the many ADNI tables that adpipe has no use for."""
    return has_any(header, _PERSON) and has_any(header, _VISIT) and not has_any(header, _OWN)
