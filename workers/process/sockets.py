"""Where the processes of `arcfold run` keep their unix sockets."""

import os
import tempfile
from pathlib import Path

_LONGEST_PARENT = 65  # a socket's whole path may have 104 bytes on macOS, and 108 on Linux


def socket_folder(purpose: str) -> Path:
    """A new one, whose mode 0700 is what keeps other users out."""
    fits = len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_PARENT
    return Path(tempfile.mkdtemp(prefix=f"arcfold-{purpose}-", dir=None if fits else "/tmp"))
