"""Datasets, scorers and experiments, as Hue's protocol has them."""
