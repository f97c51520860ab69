"""Translation on request: the cache, and the processes that run the back ends."""
