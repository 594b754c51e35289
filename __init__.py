"""Sealbook: a journal engine for agents that learn."""
