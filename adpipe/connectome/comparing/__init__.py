"""``adpipe compare``: many models on the same folds."""
