"""What the GPU backends share: a strided device array, a formula compiler and kernel templates.

A backend built on this supplies a `Driver`, which talks to the device, and a `Dialect`, which
spells kernels in the device's language. `KernelBackend` does the rest.
"""
