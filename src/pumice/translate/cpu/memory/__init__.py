"""Loads, stores and atomics on the CPU."""
