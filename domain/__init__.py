"""Events, aggregates, rules and digests. No I/O, no clock, no framework."""
