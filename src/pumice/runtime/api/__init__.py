"""The classes that docs/python.md describes, which stand where HIP does."""
