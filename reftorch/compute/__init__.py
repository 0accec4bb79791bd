"""The seam between the core and its backends: the contract, formulas and reference kernels."""
