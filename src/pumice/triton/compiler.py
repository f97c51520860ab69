"""Triton wants a compiler of each back end, and only one for each target. Ours is its own AMD's."""

from triton.backends.compiler import BaseBackend


class NoCompiler(BaseBackend):
    @staticmethod
    def supports_target(target: object) -> bool:
        return False


# It is never made, and which methods it would need depends on Triton's version.
NoCompiler.__abstractmethods__ = frozenset()
