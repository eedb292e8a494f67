"""Builds examples/extending against an installed Relight, and runs it."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import relight
from archives import Custom, Module, Pickler, archive
from models import assert_close, floats

EXAMPLES = Path(__file__).parents[3] / "examples" / "extending"
PACKAGE = Path(relight.__file__).parent
MODEL = """
def forward(self, x: Tensor) -> Tuple[Tensor, Tensor]:
  y = torch.add(ops.lab.shift(torch.mul(ops.lab.squareplus(torch.neg(x)), 2), 2), 1)
  return (y, ops.lab.peaks(y))
"""
X = floats(9)
Y = np.roll(-X + np.sqrt(X * X + 4), 2) + 1
PEAKS = [i for i in range(1, 8) if Y[i - 1] < Y[i] > Y[i + 1]]


def run(*words, status=0):
    environment = os.environ | {"PYTHONPATH": str(PACKAGE.parent)}
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, env=environment)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stderr if status else done.stdout


def command(*words, status=0):
    return run(PACKAGE / "relight", *words, status=status)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The folder of the built examples."""
    folder = tmp_path_factory.mktemp("examples")
    prefix = PACKAGE
    if not (PACKAGE / "cmake").exists():  # This is a build folder, not a wheel.
        prefix = folder / "prefix"
        run("cmake", "--install", PACKAGE.parent, "--prefix", prefix)
    run("cmake", "-S", EXAMPLES, "-B", folder, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", folder, "--parallel", "2")
    return folder


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model.pt").write_bytes(archive(MODEL))
    np.save("x.npy", X)
    return ["model.pt", "-i", "x.npy"]


@pytest.mark.parametrize("level", [0, 1, 2])
def test_the_command_runs_a_model_with_a_plugin(built, model, level):
    assert "lab::squareplus" in command("run", *model, status=4)
    command("run", "--plugin", built / "liblab.so", *model, f"-O{level}", "-o", "out.npz")
    with np.load("out.npz") as results:
        assert_close(results["output0"], Y)
        assert results["output1"].tolist() == PEAKS


def test_an_output_does_not_replace_a_plugin(built, model):
    shutil.copy(built / "liblab.so", "liblab.so")
    words = ["compile", *model, "--plugin", "liblab.so", "--emit", "so", "-o", "lab"]
    assert "would replace the plug-in" in command(*words, status=2)


def test_a_plugins_formula_is_fused_and_its_kernel_is_a_step(built, model):
    steps = command("bench", *model, "--plugin", built / "liblab.so", "--seconds", "0", "--steps")
    assert "neg squareplus mul" in steps
    assert "lab::shift" in steps
    assert "peaks" not in steps


def test_python_loads_a_plugin(built, model):
    script = """if True:
        import sys, numpy, relight
        for _ in range(2):
            relight.load_library(sys.argv[1])
        print(relight.load("model.pt")(numpy.load("x.npy"))[1].tolist())
    """
    assert run(sys.executable, "-c", script, built / "liblab.so") == f"{PEAKS}\n"


def test_a_plugin_that_fails_registers_nothing_and_can_be_loaded_again(built):
    script = """if True:
        import sys, pytest, relight
        with relight.register_op("lab::peaks(int n) -> int", abs), pytest.raises(relight.Error, match="already"):
            relight.load_library(sys.argv[1])
        with pytest.raises(relight.Error, match="no operator"):
            relight.Operator("lab::shift")
        relight.load_library(sys.argv[1])
        print(relight.Operator("lab::peaks").schema)
    """
    assert run(sys.executable, "-c", script, built / "liblab.so") == "lab::peaks(Tensor x) -> Tensor\n"


HOLDS_AN_OBJECT = Module(
    """
    def forward(self, x: Tensor) -> Tensor:
      twice = __torch__.torch.classes.lab.RunningSum.__new__(__torch__.torch.classes.lab.RunningSum)
      _0 = (twice).__init__(x, 0., )
      _1 = (twice).decay_setter(torch.add((twice).decay_getter(), 1.), )
      running = self.running
      return (running).add((twice).add(x, ), )
    """,
    {"running": Custom("lab.RunningSum", (np.full(1, 8, np.float32), 0.5))},
)
FROZEN = """
def forward(self, x: Tensor) -> Tensor:
  return (CONSTANTS.c0).add(torch.mul(x, 2), )
"""


def frozen_archive():
    """What `torch.jit.freeze` makes of a module that holds an object."""
    pickler = Pickler()
    constants = pickler.dumps((HOLDS_AN_OBJECT.attributes["running"],))
    return archive(FROZEN, members={"constants.pkl": constants, "constants/0": pickler.records[0]})


@pytest.mark.parametrize("contents", [archive(HOLDS_AN_OBJECT), frozen_archive()], ids=["attribute", "constant"])
def test_an_object_of_a_plugins_class_is_state_and_is_saved(built, model, contents):
    Path("model.pt").write_bytes(contents)
    assert "class lab.RunningSum, which is not registered" in command("run", *model, status=4)
    script = """if True:
        import sys, numpy, relight
        relight.load_library(sys.argv[1])
        for level in range(3):
            model, x = relight.load("model.pt", opt_level=level), numpy.ones(1, numpy.float32)
            first = model(x)
            clone = model.clone()
            model.save("saved.pt")
            relight.optimize("saved.pt", "optimized.pt")
            later = [each(x) for each in (model, model, clone, relight.load("saved.pt"), relight.load("optimized.pt"))]
            print(numpy.concatenate([first, *later]).tolist())
    """
    assert run(sys.executable, "-c", script, built / "liblab.so") == "[6.0, 5.0, 4.5, 5.0, 5.0, 5.0]\n" * 3


@pytest.mark.parametrize("state", ["text", (1, 2)])
def test_an_object_with_a_wrong_state_is_refused(built, model, state):
    Path("model.pt").write_bytes(archive(Module(HOLDS_AN_OBJECT.methods, {"running": Custom("lab.RunningSum", state)})))
    assert "lab.RunningSum must be Tuple[Tensor, float]" in command(
        "run", *model, "--plugin", built / "liblab.so", status=3
    )


def test_what_is_no_plugin_is_refused(model):
    assert "cannot load the plug-in absent.so" in command("run", *model, "--plugin", "absent.so", status=3)
    assert "cannot load the plug-in x.npy" in command("ops", "--plugin", "x.npy", status=3)
    run("c++", "-shared", "-x", "c++", os.devnull, "-o", "empty.so")
    assert "no RELIGHT_LIBRARY block" in command("ops", "--plugin", "empty.so", status=3)


def test_ops_shows_schemas_and_tables(built):
    assert "lab::peaks(Tensor x) -> Tensor\n" in command("ops", "--plugin", built / "liblab.so")
    assert "  kernel: CPU, Meta\n" in command("ops", "lab::shift", "--plugin", built / "liblab.so")
    assert command("ops", "add").count("aten::add") > 2
    [softmax] = json.loads(command("ops", "aten::softmax.int", "--json"))
    assert (softmax["kind"], softmax["table"]["PrivateUse1"]) == ("composite", "CompositeExplicitAutograd")
    assert "there is no operator lab::shift" in command("ops", "lab::shift", status=4)


def test_the_backend_example(built):
    lines = run(built / "backend").splitlines()
    assert lines[0] == "aten::relu runs on the device"
    assert "aten::mul.Scalar falls back" in lines
    assert lines[-1] == "Float(5) on privateuseone: [0.0, 0.0, 0.0, 10.0, 20.0]"


def test_the_graph_example(built):
    output = run(built / "graph")
    assert "value=6" in output
    assert "aten::mul" not in output
    assert output.endswith("[0.0, 0.0, 7.0] from 1 kernel\n")
