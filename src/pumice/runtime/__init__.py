"""ROCm's user-mode layers in Python. From the bottom up: thunk, hsa, api."""
