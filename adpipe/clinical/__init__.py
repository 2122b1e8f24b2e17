"""ADNI's tables, or the user's own, to a row per scan."""

from adpipe.clinical.build import build_clinical
from adpipe.clinical.stored import STAGES, Clinical, Variable, read_clinical

__all__ = ["STAGES", "Clinical", "Variable", "build_clinical", "read_clinical"]
