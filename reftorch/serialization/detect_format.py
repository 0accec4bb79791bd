"""Files that get mistaken for checkpoints, told apart by their first bytes."""

import re

from reftorch.base import errors

# A pattern, what it means, and what to do.
_IMPOSTORS = [
    (
        rb"\s*version https://(git-lfs|hawser)\.",
        "a Git LFS pointer, which only says where the data is",
        "run `git lfs pull` in its repository, or download the file itself",
    ),
    (
        rb"(?i)\s*<(!doctype|!--|html|head|body|meta|script|title|\?xml)",
        "a web page (HTML or XML)",
        "the download got an error, a login or a preview; use the link to the raw file",
    ),
    (rb"\x1f\x8b", "compressed with gzip", "unpack it, or pass gzip.open(path)"),
    (rb"BZh\d|\xfd7zXZ|7z\xbc\xaf|Rar!|\x28\xb5\x2f\xfd", "a compressed archive", "unpack it"),
    (
        rb"(?s).{257}ustar",
        "a tar archive",
        "unpack it; if it holds `sys_info`, PyTorch 0.1 wrote it: save it again from PyTorch",
    ),
    (rb"\x93NUMPY", "a NumPy array", "use torch.from_numpy(numpy.load(path))"),
    (rb"\x89HDF", "an HDF5 file, such as Keras writes", "open it with h5py"),
    (rb"GGUF", "a GGUF file", "look for the same model as .safetensors or .bin"),
    (rb"\x80[\x02-\x05]", "a plain pickle", "if you trust it, open it with pickle.load"),
    (rb"\x00+\Z", "full of zeros at its start", "a download or a copy may not have finished"),
]


def diagnosis(head: bytes) -> Exception:
    """The error for a file that begins with `head`, and is in neither of PyTorch's formats."""
    if not head:
        return errors.empty_file()
    head = head.removeprefix(b"\xef\xbb\xbf")  # the mark with which some editors begin text
    for pattern, kind, hint in _IMPOSTORS:
        if re.match(pattern, head):
            return errors.checkpoint(f"is {kind}, and not a checkpoint", hint)
    return errors.checkpoint(f"is not a checkpoint: it begins with {head[:60]!r}")
