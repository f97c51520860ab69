"""Rewrites of a trace's graph, by which the same bits come more cheaply."""
