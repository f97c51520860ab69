"""A code object, made over for stock gdb."""
