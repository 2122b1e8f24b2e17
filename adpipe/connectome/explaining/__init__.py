"""``adpipe explain``: which regions, edges and variables a run's models use to get held-out people right."""
