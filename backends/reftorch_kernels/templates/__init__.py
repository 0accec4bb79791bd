"""Kernel templates, each next to the function that launches it."""
