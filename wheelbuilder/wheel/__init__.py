"""Wheel files: read, scan, relink and rewrite them, and the records that they carry."""
