"""Diagnose a Triton install, this machine, and logs."""
