"""The back end for the vector units of the CPU."""
