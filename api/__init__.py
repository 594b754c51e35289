"""What users call: REST and the command line."""
