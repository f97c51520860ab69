"""`pumice debug`: what stock gdb needs to follow kernels."""

from pathlib import Path

EXTENSION = Path(__file__).with_name("extension.py")
