"""`pumice debug`: what stock gdb needs to follow kernels.

The modules here run in gdb's own Python, which may be as old as 3.9, and import no other of ours.
"""

from pathlib import Path

EXTENSION = Path(__file__).with_name("extension.py")
