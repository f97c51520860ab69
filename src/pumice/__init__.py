"""Pumice: ROCm without the card."""

from pumice.errors import Error

__all__ = ["Error", "__version__"]
__version__ = "0.1.0"
