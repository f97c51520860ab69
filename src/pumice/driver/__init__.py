"""The kernel driver's part, in a process of its own: topology, ioctls, memory, and code."""
