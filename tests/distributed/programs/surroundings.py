"""Print what a rank finds around it."""

import contextlib
import json
import os
import sys
from pathlib import Path

import torch

found = {
    name: os.environ[name] for name in ("RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE")
}
torch.distributed.init_process_group()
torch.distributed.all_reduce(torch.ones(100000))


def open_files():
    """Those of the whole job, which is a session."""
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if os.getsid(int(process.name)) == os.getsid(0):
                for descriptor in process.glob("fd/*"):
                    with contextlib.suppress(OSError):
                        yield os.readlink(descriptor)


files = set(open_files())
tables = [Path("/proc/net", name) for name in ("tcp", "tcp6", "udp", "udp6")]
rows = [row for table in tables if table.exists() for row in table.read_text().splitlines()[1:]]
found["IP sockets"] = sorted(files & {f"socket:[{row.split()[9]}]" for row in rows})
found["sockets"] = sum(file.startswith("socket:") for file in files)
found["named memory"] = [f for f in files if f.startswith("/dev/shm/") and os.path.exists(f)]
print(json.dumps(found | {"threads": torch.get_num_threads(), "arguments": sys.argv[1:]}))
torch.distributed.barrier()
