"""The scenarios and examples that a new store begins with."""
