"""What is in a file of GPU code: targets, kernels, their resources and their instructions."""
