"""With this folder on PYTHONPATH, a process and its children have two make-believe GPUs."""

import cupy_standin

cupy_standin.install()
