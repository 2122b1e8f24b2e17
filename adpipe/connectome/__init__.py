"""Classifying people from their connectomes: ``train.train`` and ``predict.predict`` are the ways in."""
