"""SQL views built from events, and their queries."""
