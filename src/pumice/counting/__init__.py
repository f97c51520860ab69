"""`--coverage` and `pumice profile`: from what waves have counted to lines of source."""
