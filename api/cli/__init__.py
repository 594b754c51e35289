"""The `sealbook` command."""
