"""From machine code to host code: control flow, analyses, back ends and the cache."""
