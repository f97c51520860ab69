"""Tuning of Python itself, only for the processes that run nothing but Pumice."""

import enum


def speed_up_enums() -> None:
    """Python 3.11 has a fallback for finding members, which it never needs and later ones lack.

    While it is there, `Op.ADD` takes three times as long, and translation a fifth longer.
    """
    if "__getattr__" in vars(enum.EnumType):
        delattr(enum.EnumType, "__getattr__")
