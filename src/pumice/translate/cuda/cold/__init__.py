"""The code of printf and assert: finding it, and interpreting it."""
