"""Cell types from microscopy images: the transformer-CNN hybrid, its baselines and vision-language models."""
