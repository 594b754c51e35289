"""Lessons, and the playbooks made of them."""
