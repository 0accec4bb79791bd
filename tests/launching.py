"""Run a program in a new process: under PyTorch, or under `reftorch run`."""

import os
import subprocess
import sys
import textwrap


def write(folder, source, name="program.py"):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(source), encoding="utf-8")
    return path


def python(*words, cwd=None, **settings):
    command, env = [sys.executable, *words], os.environ | settings
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=env)


def launch(*words, cwd=None, **settings):
    return python("-m", "reftorch", "run", *words, cwd=cwd, **settings)


def output(done):
    """What a program printed. It must have ended well."""
    assert done.returncode == 0, done.stderr
    return done.stdout
