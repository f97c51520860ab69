"""Loads, stores and atomics, from the checks before them down to their instructions."""
