"""Naming the cause of a ROCm failure, from a log, from the machine, or from a program's run."""
