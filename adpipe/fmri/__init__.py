"""The preprocessing steps, as plain functions on arrays."""
