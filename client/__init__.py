"""The Python client and the simulation runner. They speak HTTP only."""
