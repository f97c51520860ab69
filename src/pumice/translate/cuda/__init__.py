"""The back end for NVIDIA GPUs. So far it writes PTX; nothing launches it yet."""
