"""Layers, losses and the modules that hold their parameters."""
