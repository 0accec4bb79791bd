"""`reftorch run` starts and ends a program as `python` does."""

import zipfile

import pytest

from launching import launch, output, python, write

SURROUNDINGS = """
    import atexit, pickle, sys

    class Own:
        pass

    print(sys.argv, sys.path[0], __name__, __file__, __package__, __spec__ and __spec__.name)
    print(sorted(globals()), type(__builtins__), type(__loader__))
    atexit.register(lambda: print(type(pickle.loads(pickle.dumps(Own()))), sys.argv))
"""
ARGUMENTS = ["-m", "--help", "--", "two words", "--version", "-h", ""]


def same_as_python(*words, cwd):
    ours, theirs = launch(*words, cwd=cwd), python(*words, cwd=cwd)
    assert (ours.stdout, ours.stderr) == (theirs.stdout, theirs.stderr)
    assert ours.returncode == theirs.returncode
    return ours


@pytest.mark.parametrize(
    "start", ["tool/__main__.py", "link.py", "tool", "tool.zip", "-m tool", "-m tool.__main__"]
)
def test_what_a_program_sees(tmp_path, start):
    script = write(tmp_path, SURROUNDINGS, "tool/__main__.py")
    (tmp_path / "link.py").symlink_to(script)
    with zipfile.ZipFile(tmp_path / "tool.zip", "w") as archive:
        archive.write(script, script.name)
    assert "two words" in output(same_as_python(*start.split(), *ARGUMENTS, cwd=tmp_path))


ENDINGS = {
    "a status": ("raise SystemExit(7)", 7),
    "a message": ("import sys; sys.exit('no data')", 1),
    "an error": ("def f():\n    1 / 0\ntry:\n    f()\nfinally:\n    [][0]", 1),
    "bad syntax": ("x = (", 1),
    "its own hook": ("import sys; sys.excepthook = lambda *e: print(e[2].tb_lineno)\n1 / 0", 1),
}


@pytest.mark.parametrize("case", ENDINGS)
def test_how_a_program_ends(tmp_path, case):
    source, status = ENDINGS[case]
    write(tmp_path, source)
    assert same_as_python("program.py", cwd=tmp_path).returncode == status


def test_a_modules_traceback_and_a_missing_module(tmp_path):
    write(tmp_path, "1 / 0")
    assert "ZeroDivisionError" in same_as_python("-m", "program", cwd=tmp_path).stderr
    assert "No module named absent" in same_as_python("-m", "absent", cwd=tmp_path).stderr


def test_an_interrupt_shows_where_it_came(tmp_path):
    script = write(tmp_path, "raise KeyboardInterrupt")
    done = launch(script)
    assert (done.returncode, done.stderr) == (130, python(script).stderr)


@pytest.mark.parametrize(
    "source", ["\ufeffprint(ord('é'))\r\n".encode(), b"# coding: latin-1\nprint(ord('\xe9'))"]
)
def test_a_script_is_read_however_it_was_saved(tmp_path, source):
    (tmp_path / "my script").write_bytes(source)
    assert output(launch("my script", cwd=tmp_path)) == "233\n"


@pytest.mark.parametrize(("words", "message"), [([], "name a script"), (["no.py"], "can't open")])
def test_nothing_to_run(tmp_path, words, message):
    done = launch(*words, cwd=tmp_path)
    assert done.returncode == 2 and message in done.stderr and "Traceback" not in done.stderr
