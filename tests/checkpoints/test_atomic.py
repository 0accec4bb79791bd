"""A save that goes wrong leaves the previous file whole."""

import os
import signal
import stat
import subprocess
import sys
import tempfile

import pytest

import reftorch


@pytest.fixture
def path(tmp_path):
    reftorch.save("previous", tmp_path / "a.pt")
    return tmp_path / "a.pt"


def run(script, path):
    command = [sys.executable, "-c", f"import os, sys, reftorch\n{script}", str(path)]
    return subprocess.run(command, capture_output=True, text=True)


def test_an_object_that_cannot_be_pickled(path):
    with pytest.raises(TypeError, match="generator"):
        reftorch.save([reftorch.ones(2), (n for n in [1])], path)
    assert reftorch.load(path) == "previous" and os.listdir(path.parent) == ["a.pt"]


# Past this limit a write fails, as on a full disk, or else the signal kills the process.
OUT_OF_ROOM = """
import resource, signal
signal.signal(signal.SIGXFSZ, signal.{})
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
reftorch.save(reftorch.ones(100_000), sys.argv[1])
"""


def test_a_write_that_fails_halfway(path):
    assert "File too large" in run(OUT_OF_ROOM.format("SIG_IGN"), path).stderr
    assert reftorch.load(path) == "previous" and os.listdir(path.parent) == ["a.pt"]


def test_a_process_killed_halfway(path):
    assert run(OUT_OF_ROOM.format("SIG_DFL"), path).returncode == -signal.SIGXFSZ
    assert reftorch.load(path) == "previous"


def test_permissions_and_links_are_kept(path):
    path.chmod(0o640)
    (link := path.with_name("latest.pt")).symlink_to(path.name)
    reftorch.save("next", link)
    assert link.is_symlink() and reftorch.load(path) == "next"
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


def test_a_new_file_gets_the_usual_permissions(path):
    path.with_name("other").touch()
    assert path.stat().st_mode == path.with_name("other").stat().st_mode


def test_a_write_protected_file_stays(path):
    path.chmod(0o444)
    path.parent.chmod(0o777)
    script = """
os.chdir(os.path.dirname(sys.argv[1]))
if os.getuid() == 0:  # who may write to anything
    os.setuid(65534)
reftorch.save("next", "a.pt")
"""
    assert "Permission denied: 'a.pt'" in run(script, path).stderr
    assert reftorch.load(path) == "previous"


def test_a_temporary_file_that_is_still_open():
    with tempfile.NamedTemporaryFile() as file:
        reftorch.save("first", file.name)
        assert reftorch.load(file) == "first"


def test_the_longest_name(tmp_path):
    reftorch.save(1, longest := tmp_path / ("é" * 127))
    assert reftorch.load(longest) == 1


def test_paths_that_lead_nowhere(tmp_path):
    with pytest.raises(RuntimeError, match="missing does not exist"):
        reftorch.save(1, tmp_path / "missing" / "a.pt")
    with pytest.raises(IsADirectoryError):
        reftorch.save(1, tmp_path)
    assert os.listdir(tmp_path) == []


def test_a_failure_names_the_users_file(path):
    script = """
os.chdir(os.path.dirname(sys.argv[1]))
if os.getuid() == 0:
    os.setuid(65534)
reftorch.save("next", "b.pt")
"""
    assert f"File too large: '{path}'" in run(OUT_OF_ROOM.format("SIG_IGN"), path).stderr
    path.parent.chmod(0o555)
    complaint = run(script, path).stderr
    assert "Permission denied: 'b.pt'" in complaint and ".part" not in complaint
