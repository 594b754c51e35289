"""The data folder, the event table and the commit."""
