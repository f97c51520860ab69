"""What the driver knows of its GPUs and of each process."""
