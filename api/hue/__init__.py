"""Hue's protocol, under /api/v1."""
