"""The kinds of test program, each as a `plan.Program`."""
