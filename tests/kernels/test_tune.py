"""`reftorch tune`, and what becomes of its choice."""

import pytest

import reftorch_opencl
from reftorch.base import dtypes
from reftorch.cli.main import main
from reftorch.compute import selection
from reftorch_kernels import cache, tuning
from reftorch_kernels.dry import DryBackend
from reftorch_kernels.templates import matmul_gpu, matmul_tiling
from reftorch_kernels.templates.matmul_tiling import CANDIDATES, Tiling, in_use, keep
from reftorch_opencl.driver import OpenCLDriver

DEFAULTS = {size: tilings[0] for size, tilings in CANDIDATES.items()}
OTHERS = {"large": CANDIDATES["large"][3], "medium": CANDIDATES["medium"][1]}
FIRST, SECOND = Tiling(32, 32, 4, 4, 8, 1), Tiling(32, 16, 4, 4, 8, 1)  # quick to compile


@pytest.fixture(autouse=True)
def own_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("REFTORCH_CACHE_DIR", str(tmp_path))
    yield
    in_use.cache_clear()
    matmul_tiling.choose.cache_clear()


@pytest.fixture
def brief(monkeypatch):
    """Two candidates, on small matrices."""
    for size in CANDIDATES:
        monkeypatch.setitem(CANDIDATES, size, [FIRST, SECOND])
        monkeypatch.setitem(tuning.TIMED, size, (40, 40, 40))
    monkeypatch.setattr(tuning, "SHORTEST_TRIAL", 0.002)


def new_device(**facts):
    backend = DryBackend("opencl", OpenCLDriver, "gpu")
    vars(backend.driver).update(facts)
    return backend.device


def test_a_later_process_multiplies_with_the_choice():
    keep(new_device(), OTHERS)
    device = new_device()
    x = device.empty((4096, 4096), dtypes.float32)
    x @ x
    assert in_use(device) == OTHERS
    assert [code.group_size for code in device.driver.first_launches] == [OTHERS["large"].members]


def test_a_missing_or_stale_choice_means_the_defaults(monkeypatch):
    assert in_use(new_device()) == DEFAULTS
    keep(new_device(description="driver 1"), OTHERS)
    assert in_use(new_device(description="driver 1")) == OTHERS
    assert in_use(new_device(description="driver 2")) == DEFAULTS
    monkeypatch.setattr(matmul_tiling, "REVISION", matmul_tiling.REVISION + 1)
    assert in_use(new_device(description="driver 1")) == DEFAULTS


def test_a_choice_that_is_unknown_or_too_large_means_the_defaults():
    keep(new_device(), {"large": CANDIDATES["large"][1], "medium": FIRST})
    assert in_use(new_device()) == DEFAULTS
    assert in_use(new_device(shared_bytes=2**15))["large"] == CANDIDATES["large"][1]


@pytest.mark.parametrize("damage", [lambda x: b"", lambda x: x[:-9], lambda x: x[::-1]])
def test_a_damaged_file_means_the_defaults(damage, tmp_path):
    keep(new_device(), OTHERS)
    (path,) = (tmp_path / "tuning").iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert in_use(new_device()) == DEFAULTS


@pytest.mark.parametrize("name", ["opencl", "webgpu"])
def test_the_command_measures_and_keeps(name, brief, capsys, tmp_path):
    backend = selection.load(name).shapes()["gpu"]
    with selection.substituted(backend):
        assert main(["tune", "--backend", f"{name}:0"]) == 0
    lines = capsys.readouterr().out.splitlines()
    (path,) = (tmp_path / "tuning").iterdir()
    assert backend.describe() in lines[0] and lines[-1] == f"Kept in {path}"
    assert sum(line.endswith("GFLOP/s") for line in lines) == 4
    chosen = [line.removeprefix("  Chosen: ") for line in lines if "Chosen" in line]
    assert chosen == [str(tiling) for tiling in in_use(backend.device).values()]


@pytest.fixture(scope="module")
def gpu_variant():
    return reftorch_opencl.create(0, "gpu")


@pytest.mark.parametrize(("seconds", "expected"), [(0.5, SECOND), (0.99, FIRST), (2, FIRST)])
def test_only_a_clearly_quicker_tiling_wins(seconds, expected, brief, gpu_variant, monkeypatch):
    monkeypatch.setattr(tuning, "_time", lambda _, tiling, *sizes: {FIRST: 1}.get(tiling, seconds))
    list(gpu_variant.tune())
    assert set(in_use(gpu_variant.device).values()) == {expected}


@pytest.mark.parametrize("fault", ["wrong results", "refused by the driver: no registers"])
def test_a_faulty_tiling_is_passed_over(fault, brief, gpu_variant, monkeypatch):
    def multiply(tiling, *arguments, original=matmul_gpu.multiply_with):
        if tiling == FIRST and "refused" in fault:
            raise RuntimeError("no registers")
        return original(tiling, *arguments) * (2.0 if tiling == FIRST else 1.0)

    monkeypatch.setattr(matmul_gpu, "multiply_with", multiply)
    assert f"  {FIRST}: {fault}" in list(gpu_variant.tune())
    assert set(in_use(gpu_variant.device).values()) == {SECOND}


def test_a_device_on_which_nothing_works_keeps_nothing(brief, capsys, tmp_path):
    backend = DryBackend("opencl", OpenCLDriver, "gpu")  # whose results are all zeros
    with selection.substituted(backend):
        assert main(["tune", "--backend", str(backend)]) == 1
    assert "nothing was kept" in capsys.readouterr().err and not list(tmp_path.iterdir())


def test_a_cache_that_cannot_be_written_is_an_error(brief, gpu_variant, capsys, monkeypatch):
    monkeypatch.setattr(cache, "path_of", lambda folder, key: cache.Path(__file__, folder, "file"))
    with selection.substituted(gpu_variant):
        assert main(["tune", "--backend", "opencl:0"]) == 1
    assert "REFTORCH_CACHE_DIR" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["numpy", "opencl"])
def test_a_cpu_has_nothing_to_tune(name, capsys, tmp_path):
    backend = selection.load(name)
    with selection.substituted(backend.shapes().get("cpu", backend)):
        assert main(["tune", "--backend", name if name == "numpy" else "opencl:0"]) == 0
    assert "Nothing to tune" in capsys.readouterr().out and not (tmp_path / "tuning").exists()
