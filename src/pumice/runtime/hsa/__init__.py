"""Memory, signals, queues and loaded code, as ROCr builds them on the thunk."""
