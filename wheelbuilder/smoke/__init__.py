"""Smoke tests: compile one catalogue of kernels for AMD targets, and run it on GPUs."""
