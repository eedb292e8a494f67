"""The command on machines that the simulator stands for, with and without what a GPU needs."""

import shutil
from pathlib import Path

import pytest

import relight
from commands import command, report, use

SIMULATOR = Path(relight.__file__).parents[1] / "gpu-simulator"
WITH_LIBRARIES = """
    def forward(self, x: Tensor) -> Tensor:
      y = torch.flatten(torch.conv1d(x, x), 1)
      return torch.mm(y, y)
    """


@pytest.fixture(autouse=True)
def _simulated(scratch_folder, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{Path.cwd()}:{SIMULATOR}")


@pytest.mark.parametrize(
    ("file", "message"),
    [
        ("libcuda.so.1", "Install NVIDIA's driver"),
        ("libcudnn.so.9", "pip install nvidia-cudnn-cu13"),
        ("libcublasLt.so.13", "pip install nvidia-cublas"),
    ],
)
def test_a_library_that_cannot_be_opened_is_named(file, message):
    use(WITH_LIBRARIES)
    Path(file).touch()  # It hides any that the machine has.
    Path("libcublasLt.so.12").touch()
    assert message in command("run model.pt -i 6x3x5 --device cuda", status=4)


def test_the_copy_of_a_library_that_is_loaded_comes_first():
    use(WITH_LIBRARIES)
    Path("libcublasLt.so.12").symlink_to(SIMULATOR / "libcuda.so.1")
    shutil.copy(SIMULATOR / "libcuda.so.1", "libcublasLt.so.13")  # A second simulator, which knows no context.
    assert report("verify model.pt -i 6x3x5 --device cuda")["agrees"]


def test_a_library_must_not_be_newer_than_the_driver(monkeypatch):
    use(WITH_LIBRARIES)
    monkeypatch.setenv("SIMULATED_CUDA_VERSION", "12040")
    Path("libcublasLt.so.12").touch()
    assert "pip install nvidia-cublas-cu12" in command("run model.pt -i 6x3x5 --device cuda", status=4)
    monkeypatch.setenv("SIMULATED_CUDNN_CUDA_VERSION", "13000")
    message = command("run model.pt -i 6x3x5 --device cuda", status=4)
    assert "built for CUDA 13, but the driver has CUDA 12" in message
    assert "pip install nvidia-cudnn-cu12" in message


def test_a_gpu_needs_no_memory_pools(monkeypatch):
    use(WITH_LIBRARIES)
    monkeypatch.setenv("SIMULATED_POOLS", "0")
    assert report("verify model.pt -i 6x3x5 --device cuda")["agrees"]


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("SIMULATED_GPUS", "0", "cannot start: no device"),
        ("SIMULATED_CUDA_VERSION", "11080", "it has CUDA 11.8, and Relight needs 12.1"),
        ("SIMULATED_CAPABILITY", "61", "compute capability 6.1"),
    ],
)
def test_a_machine_that_will_not_do_is_named(name, value, message, monkeypatch):
    monkeypatch.setenv(name, value)
    assert message in command("run model.pt -i 2x4 --device cuda", status=4)


@pytest.mark.parametrize("capability", ["75", "86", "120"])
def test_verify_compares_with_the_cpu(capability, monkeypatch):
    monkeypatch.setenv("SIMULATED_CAPABILITY", capability)
    use(WITH_LIBRARIES)
    assert report("verify model.pt -i 6x3x5 --device cuda")["agrees"]


def test_bench_and_profile_say_what_ran_on_the_cpu():
    use("""
        def forward(self, x: Tensor) -> Tensor:
          return torch.neg(torch.geqrf(torch.tanh(x))[0])
        """)
    assert sum(report("bench model.pt -i 4x4 --device cuda --seconds 0")["calls_on_cpu"].values()) == 1
    assert "has no kernel for the GPU" in command("bench model.pt -i 4x4 --device cuda --seconds 0")
    assert "geqrf" in str(report("profile model.pt -i 4x4 --device cuda --seconds 0")["fallbacks"])
