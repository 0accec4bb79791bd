"""Run the `reftorch` command from a checkout, where pip can't install it for want of a network.

    REFTORCH_BACKEND=cupy python scripts/uninstalled.py report --quick

Its dependencies must be there already. Backends are found by their entry points, so this writes
those into a temporary folder, as an installation would.
"""

import os
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def main() -> int:
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    project, folders = (
        settings["project"],
        settings["tool"]["setuptools"]["packages"]["find"]["where"],
    )
    backends = project["entry-points"]["reftorch.backends"]
    with tempfile.TemporaryDirectory() as site:
        info = Path(site, f"reftorch-{project['version']}.dist-info")
        info.mkdir()
        (info / "METADATA").write_text(f"Name: reftorch\nVersion: {project['version']}\n")
        lines = [f"{name} = {function}" for name, function in backends.items()]
        (info / "entry_points.txt").write_text("\n".join(["[reftorch.backends]", *lines]))
        paths = [site, *[str(ROOT / folder) for folder in folders], os.environ.get("PYTHONPATH")]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, paths))}
        return subprocess.call([sys.executable, "-m", "reftorch", *sys.argv[1:]], env=environment)


if __name__ == "__main__":
    sys.exit(main())
