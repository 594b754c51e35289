"""Hue's protocol: its values, digests and shapes."""
