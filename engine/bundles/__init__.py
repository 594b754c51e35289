"""Bundles: a journal, or a part of it, as one signed file. See docs/bundle-format.md."""
