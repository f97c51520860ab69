"""The files through which programs find and watch the GPUs."""
