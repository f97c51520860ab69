"""`pumice check`: from what the checker observed to findings that a person can act on."""
