"""Wiring: the flows that join stages. Stages never import each other."""
