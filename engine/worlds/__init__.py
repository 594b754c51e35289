"""Simulated worlds: a definition is compiled into a scenario, and a run is its session."""
