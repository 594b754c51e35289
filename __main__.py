"""`python -m sealbook` is the `sealbook` command."""

from .api.cli.main import main

main()
