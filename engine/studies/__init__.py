"""Studies: plans journaled before their trials."""
