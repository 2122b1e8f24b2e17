"""Splits, the training loop, scores and the run folder, for connectomes and for cell images alike."""
