"""Samples: spectral."""
