"""From a process's addresses to what a user reads: faults, stacks, the journal and hints."""
