"""A small synthetic cohort in the form of an ADNI download."""
