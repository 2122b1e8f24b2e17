"""ADNI's person and image ids, as table cells spell them."""

import re

from adpipe.derivatives import adni_person


def whole(cell: str) -> str:
    """A program that met a missing value writes the column's whole numbers as ``2.0``."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", cell)


def roster_id(cell: str) -> int | None:
    """The RID in ``295``, ``002_S_0295`` or ``sub-002S0295``."""
    person = adni_person(cell)
    digits = person.rpartition("S")[2] if person else whole(cell)
    return int(digits) if digits.isdecimal() else None


def image_id(cell: str) -> str | None:
    """``I238623`` from that or from its bare digits."""
    digits = whole(cell).upper().removeprefix("I")
    return f"I{int(digits)}" if digits.isdecimal() else None
