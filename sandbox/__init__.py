"""Supervised worker processes that run scenario JavaScript."""
