"""Checks that a journal is whole and that it replays."""
