"""Builds programs for libtorch against `relight.libtorch_prefix`. The C++ tests beside this file cover the API."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import relight
from archives import Custom, Module, archive

ROOT = Path(__file__).parents[3]
EXAMPLE = ROOT / "examples" / "libtorch"
DIGITS = ROOT / "examples" / "digits" / "model.pt"
PREFIX = Path(relight.libtorch_prefix)
COMMAND = Path(relight.__file__).with_name("relight")
COMPILERS = ["g++", "clang++-22"]
FLAGS = ["-std=c++17", "-Wall", "-Wextra", "-Werror", f"-I{PREFIX}/include"]
LIBRARIES = [f"-L{PREFIX}/lib", f"-Wl,-rpath,{PREFIX}/lib", "-ltorch", "-ltorch_cpu", "-lc10"]


def run(*words, status=0):
    environment = os.environ | {"PYTHONPATH": str(COMMAND.parents[1])}
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, env=environment)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stderr if status else done.stdout


def symbols_of(binary):
    return [line.split()[-1] for line in run("nm", "--dynamic", "--defined-only", binary).splitlines()]


def test_the_command_names_the_same_folder():
    assert Path(run(COMMAND, "config", "--libtorch-prefix").strip()) == PREFIX.resolve()
    assert "--libtorch-prefix" in run(COMMAND, "config", status=2)


@pytest.mark.parametrize("compiler", COMPILERS)
def test_plain_flags_build_a_program_without_warnings(compiler, tmp_path):
    run(compiler, *FLAGS, EXAMPLE / "digits.cpp", *LIBRARIES, "-o", tmp_path / "digits")
    assert run(tmp_path / "digits", DIGITS) == "7\n"
    assert not re.search(r"\[lib(torch|c10)", run("readelf", "--dynamic", tmp_path / "digits"))


def test_the_headers_need_only_the_standard_library():
    included = run("g++", *FLAGS, "-M", EXAMPLE / "digits.cpp")
    assert not re.search("boost|fmt|/ir/", included)


@pytest.mark.parametrize(
    ("compiler", "use"),
    [
        ("g++", "struct Net : torch::nn::Module {};"),
        ("clang++-22", "torch::optim::LBFGS optimizer(std::vector<torch::Tensor>(), 0.1);"),
    ],
)
def test_training_fails_to_compile_with_a_message(compiler, use, tmp_path):
    (tmp_path / "train.cpp").write_text(f"#include <torch/torch.h>\n{use}\n")
    errors = run(compiler, *FLAGS, "-fsyntax-only", tmp_path / "train.cpp", status=1)
    assert "does not train" in re.search("error: .*", errors)[0]


def test_no_symbol_is_also_one_of_libtorch():
    """libtorch has no namespace `on_relight`, which is the second name in each of these."""
    own = re.compile(r"_Z(T[VIS])?N[KRO]*(2at|3c10|5torch|6caffe2)10on_relight")
    symbols = symbols_of(PREFIX / "lib" / "librelight_torch.so")
    assert len(symbols) > 1000
    assert [symbol for symbol in symbols if not own.match(symbol)] == []


@pytest.mark.parametrize(
    "registration",
    [
        'TORCH_LIBRARY(lab, library) { library.def("twice", twice); }',
        'static auto registered = torch::RegisterOperators("lab::twice", &twice);',
    ],
)
def test_a_library_of_operators_is_a_plugin(tmp_path, registration):
    (tmp_path / "twice.cpp").write_text(f"""
struct Tensor;  // A program's own names do not disturb the headers.
struct Scalar;
struct Device;
#include <torch/library.h>
static at::Tensor twice(const at::Tensor& x) {{ return 2 * x; }}
{registration}
""")
    run("g++", *FLAGS, "-shared", "-fPIC", tmp_path / "twice.cpp", *LIBRARIES, "-o", tmp_path / "twice.so")
    (tmp_path / "model.pt").write_bytes(archive("def forward(self, x: Tensor) -> Tensor:\n  return ops.lab.twice(x)"))
    program = f"""
import numpy, relight
relight.load_library("{tmp_path}/twice.so")
print(relight.load("{tmp_path}/model.pt")(numpy.arange(3)))
"""
    assert run(sys.executable, "-c", program) == "[0 2 4]\n"
    # What the headers' templates have left in it is apart from libtorch too.
    theirs = re.compile(r"(?<!\d)(2at|3c10|5torch|6caffe2)(?!10on_relight)\d")
    assert [symbol for symbol in symbols_of(tmp_path / "twice.so") if theirs.search(symbol)] == []


def test_an_archive_holds_an_object_of_a_programs_class(tmp_path):
    (tmp_path / "count.cpp").write_text("""
#include <torch/script.h>
struct Counter : torch::CustomClassHolder {
  explicit Counter(int64_t start) : count(start) {}
  int64_t next() noexcept { return ++count; }
  int64_t count;
};
static const auto defined = torch::class_<Counter>("lab", "Counter").def("next", &Counter::next).def_pickle(
    [](const c10::intrusive_ptr<Counter>& self) { return self->count; },
    [](int64_t count) { return c10::make_intrusive<Counter>(count); });
int main(int, char** words) {
  torch::jit::Module module = torch::jit::load(words[1]);
  std::cout << module.forward({}) << module.clone().forward({}) << module.forward({});
  module.save(words[1]);
  std::cout << module.attr("counter").toCustomClass<Counter>()->count;
}
""")
    run("clang++-22", *FLAGS, tmp_path / "count.cpp", *LIBRARIES, "-o", tmp_path / "count")
    source = "def forward(self) -> int:\n  counter = self.counter\n  return (counter).next()"
    (tmp_path / "model.pt").write_bytes(archive(Module(source, {"counter": Custom("lab.Counter", 4)})))
    assert [run(tmp_path / "count", tmp_path / "model.pt") for _ in range(2)] == ["5666", "7888"]
