"""Targets, encodings, opcode tables and decoding."""
