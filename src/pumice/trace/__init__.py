"""`pumice trace`: a timeline of what the GPUs did, and counts for each kernel."""
