"""The driver's process, which answers the C library's requests."""
