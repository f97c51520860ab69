"""Workgroup traces: the usual path of all waves of a short workgroup, as one piece of code.

Each wave's ids are then constants, and so are most lane masks. What the waves have in common is
computed once, and nothing goes through their records. Stores to global memory follow the last
guard. So if one fails, only LDS has changed, and the workgroup simply starts again.
"""
