"""Datasets, scorers, experiments, their results and their traces."""
