"""Simulation studies: a grid of conditions, run locally or on a cluster."""
