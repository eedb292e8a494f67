"""Libraries that `relight compile --emit so` writes, called from C."""

import dataclasses
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import relight
from archives import Module
from commands import X, command, report, use
from exported import COMPILERS, EMULATORS, Exported
from models import ACCUMULATOR, BIAS, DECODER, HOOKED, WEIGHT, assert_close, classify, floats

pytestmark = pytest.mark.usefixtures("scratch_folder")

EXAMPLES = Path(__file__).parents[3] / "examples"


def export(line, target="host"):
    command(f"compile model.pt {line} --emit so --target {target} -o net")
    return Exported("net", target)


def refusal(line, status=4):
    message = command(f"compile model.pt {line} --emit so -o net", status=status)
    assert not [*Path().glob("*net*"), *Path().glob(".relight*")]
    return message


def output_of(*words):
    return subprocess.run(words, capture_output=True, text=True, check=True).stdout


@pytest.fixture(params=["host", "avx2", "avx512", "aarch64"])
def target(request):
    name = request.param
    if name == "aarch64" and not (shutil.which(COMPILERS[name]) and shutil.which(EMULATORS[name][0])):
        pytest.skip("needs qemu-user and gcc-aarch64-linux-gnu")
    if name.startswith("avx") and name not in Path("/proc/cpuinfo").read_text():
        pytest.skip(f"this processor lacks {name}")
    return name


def test_each_target_gives_the_result_of_the_interpreter(target):
    shutil.copy(EXAMPLES / "digits/model.pt", "model.pt")
    pictures = floats(5, 1, 12, 12)
    expected = relight.load("model.pt", opt_level=0)(pictures)
    with export("-i 5x1x12x12", target) as net:
        digit, confidence = net(pictures)
    np.testing.assert_array_equal(digit, expected["digit"])
    assert_close(confidence, expected["confidence"])


def test_each_target_has_attention_and_the_functions_of_libm(target):
    use("""
    def forward(self, x: Tensor) -> Tuple[Tensor, Tensor]:
      y = torch.scaled_dot_product_attention(x, torch.gelu(x), torch.layer_norm(x, [19]))
      return (y, torch.pow(torch.add(torch.sin(torch.to(y, 7)), 2), torch.to(x, 7)))
    """)
    x = floats(2, 3, 7, 19)
    with export("-i 2x3x7x19", target) as net:
        for got, want in zip(net(x), relight.load("model.pt", opt_level=0)(x), strict=True):
            assert_close(got, want)


def test_each_target_takes_spectra_and_gives_signals_back(target):
    use("""
    def forward(self, x: Tensor) -> Tuple[Tensor, Tensor, Tensor]:
      window = torch.hamming_window(60)
      z = torch.stft(x, 60, 20, None, window, False, None, True)
      signal = torch.istft(torch.mul(z, torch.conj(torch.sgn(z))), 60, 20, None, window)
      return (torch.abs(z), signal, torch.view_as_real(torch.fft_rfft(x, 1031, -1, "ortho")))
    """)
    model = relight.load("model.pt", opt_level=0)
    with export("-i 2x{100..400}", target) as net:
        for length in [100, 257, 400]:
            x = floats(2, length)
            for got, want in zip(net(x), model(x), strict=True):
                assert_close(got, want)


def test_a_transform_may_be_long_but_takes_only_a_few_lengths():
    use("def forward(self, x: Tensor) -> Tensor:\n  return torch.fft_irfft(torch.fft_rfft(x))")
    assert "aten::fft_rfft has no generated code for a variable size" in refusal("-i 4x{20..400}")
    with export("-i 4x{20..24}") as net:
        assert_close(net(floats(4, 22))[0], floats(4, 22))
    x = floats(200000)
    with export("-i 200000") as net:
        assert_close(net(x)[0], x)


def test_the_library_needs_only_libc_and_libm_and_exports_only_its_functions():
    functions = report("compile model.pt -i 2x4 --emit so -o net")["functions"]
    assert re.findall(r"NEEDED.*\[(.*)\]", output_of("readelf", "-d", "libnet.so")) == ["libm.so.6", "libc.so.6"]
    defined = output_of("nm", "-D", "--defined-only", "--format=just-symbols", "libnet.so").split()
    assert (functions, defined) == (["net_forward"], ["net_create", "net_forward", "net_free", "net_reset"])


def test_arguments_that_are_no_tensors_are_built_in():
    with export("-i 2x4 -i 0.5") as net:
        assert_close(net(X)[0], classify(X, 0.5))
    header = Path("net.h").read_text()
    assert "int net_forward(net_state* state, const float* input0, float* output0);" in header
    assert "scale is always 0.5" in header
    assert "#define NET_FORWARD_OUTPUT0_COUNT 6" in header


def test_a_call_allocates_nothing():
    shutil.copy(EXAMPLES / "digits/model.pt", "model.pt")
    command("compile model.pt -i 64x1x12x12 --emit so -o net")
    source = Path(__file__).with_name("count_allocations.c")
    output_of("cc", source, "-I.", "-L.", "-lnet", "-Wl,-rpath,$ORIGIN", "-o", "count")
    assert output_of("./count").split() == ["create:", "1", "calls:", "0"]


CONTEXT = Module(
    """
    def forward(self, x: Tensor) -> Tensor:
      if torch.eq(torch.numel(self.context), 0):
        self.context = torch.ones([2, 2])
      else:
        pass
      both = torch.cat([self.context, x], 1)
      self.context = torch.slice(both, 1, -2)
      return torch.sum(both, [1])
    def reset(self) -> NoneType:
      self.context = torch.zeros([0])
      return None
    def scale(self, by: Tensor) -> NoneType:
      _0 = torch.mul_(torch.select(self.context, 1, 1), by)
      return None
    """,
    {"context": np.zeros(0, np.float32)},
)


def test_state_may_change_its_sizes_and_methods_come_in_any_order():
    use(CONTEXT)
    model = relight.load("model.pt", opt_level=0)
    with export("-i 2x4 --also reset --also scale -i [2]") as net:
        assert net.call("scale", floats(2)).status == 2
        for step, method in enumerate(
            ["forward", "forward", "scale", "forward", "reset", "forward", "scale", "scale", "forward"]
        ):
            inputs = {"forward": [floats(2, 4, seed=step)], "scale": [floats(2, seed=step)], "reset": []}[method]
            expected = getattr(model, method)(*inputs)
            outputs = net(*inputs, method=method.replace("reset", "call_reset"))
            assert_close(outputs, [] if expected is None else [expected])
        net.reset()
        assert_close(net(X)[0], X.sum(1) + 2)


def test_state_that_is_swapped_shared_or_taken_from_an_argument_is_followed():
    methods = """
    def forward(self, x: Tensor) -> Tuple[Tensor, Tensor, Tensor]:
      old = self.a
      self.a = self.b
      self.b = old
      _0 = torch.add_(self.row, 1)
      self.row = torch.select(old, 0, 1)
      last = self.last
      self.last = torch.t(x)
      return (torch.mul(self.a, 1), torch.mul(self.b, 1), torch.mul(last, 1))
    """
    use(Module(methods, {"a": floats(2, 3), "b": floats(2, 3, seed=1), "row": floats(3), "last": floats(4, 2)}))
    model = relight.load("model.pt", opt_level=0)
    with export("-i 2x4") as net:
        for step in range(6):
            x = floats(2, 4, seed=step)
            for got, want in zip(net(x), model(x), strict=True):
                assert_close(got, want)


def test_results_that_are_views_inputs_weights_or_numbers_arrive_contiguous():
    methods = """
    def forward(self, x: Tensor) -> Tuple[List[Tensor], int, NoneType, Dict[str, Tensor]]:
      y = torch.exp(x)
      views = [y, y, torch.t(y), torch.select(y, 1, 2), torch.expand(self.bias, [2, 3]), torch.slice(y, 0, 0, 0)]
      return (views, torch.size(x, 1), None, {"x */\\n#error \\\\": x, "weight": self.weight, "sign": torch.gt(x, 0)})
    """
    use(Module(methods, {"weight": WEIGHT, "bias": BIAS}))
    y = np.exp(X)
    with export("-i 2x4") as net:
        expected = [y, y, y.T, y[:, 2], np.stack([BIAS, BIAS]), y[:0], np.int64(4), X, WEIGHT, X > 0]
        for got, want in zip(net(X), expected, strict=True):
            assert (got.shape, got.dtype) == (want.shape, want.dtype)
            assert_close(got, want)


def test_writes_to_an_argument_reach_the_caller():
    use("""
    def forward(self, parts: List[Tensor]) -> Tensor:
      return torch.neg(torch.add_(torch.select(parts[0], 0, 1), 1))
    """)
    with export("-i 2x4") as net:
        answer = net.call("forward", X)
    assert_close(answer.inputs[0], X + np.float32([[0], [1]]))
    assert_close(answer.outputs[0], -X[1] - 1)
    assert "state, float* input0," in Path("net.h").read_text()


def test_an_index_out_of_range_fails_and_leaves_the_state():
    methods = """
    def forward(self, index: Tensor) -> Tensor:
      _0 = torch.add_(self.total, 1)
      return torch.add(torch.index_select(self.weight, 0, index), self.total)
    """
    use(Module(methods, {"weight": WEIGHT, "total": np.zeros(4, np.float32)}))
    with export("-i 1:i64") as net:
        assert net.call("forward", np.array([3])).status == 1
        assert_close(net(np.array([2]))[0], WEIGHT[2:] + 1)


def test_a_method_may_differentiate():
    use("""
    def forward(self, x: Tensor) -> Tensor:
      y = torch.requires_grad_(torch.detach(x))
      gradient = torch.grad([torch.sum(torch.sin(y))], [y])[0]
      return unchecked_cast(Tensor, gradient)
    """)
    with export("-i 2x4") as net:
        assert_close(net(X)[0], np.cos(X))


def test_hooks_and_the_methods_of_submodules_are_exported():
    with export("-i 2x4 --also head.forward -i 1x4") as net:
        assert_close(net(X[:1], method="head_forward")[0], X[:1] @ WEIGHT.T + BIAS)
    use(dataclasses.replace(HOOKED, attributes={"calls": np.zeros(1, np.int64)}))
    with export("-i 2x4") as net:
        assert_close(net(X)[0], relight.load("model.pt")(X))


@pytest.mark.parametrize("output", ["out/2-way", "out/2-way.so", "out/lib2-way.so"])
def test_any_name_gives_valid_symbols(output):
    Path("out").mkdir()
    assert report(f"compile model.pt -i 2x4 --emit so -o {output}")["functions"] == ["_2_way_forward"]
    with Exported("out/2-way") as net:
        assert_close(net(X)[0], classify(X))


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("if bool(torch.gt(torch.sum(x), 0)):\n  x = torch.neg(x)\nelse:\n  pass", "a branch depends on .* aten::Bool"),
        ("for i in range(100000):\n  x = torch.sin(x)", "a loop is too long"),
        ("x = torch.nonzero(x)", "aten::nonzero needs the interpreter: the sizes of its result depend on data"),
        ("x, _0 = torch.sort(x)", "aten::sort has no generated code"),
        ("x = torch.dropout(x, 0.5, True)", "aten::dropout draws random numbers"),
        ("print(x)", "prim::Print runs only in the interpreter"),
        ("x = ops.lab.shift(x)", "lab::shift"),
    ],
)
def test_what_prevents_an_export_is_named_with_its_place(body, cause):
    use("def forward(self, x: Tensor) -> Tensor:\n  " + body.replace("\n", "\n  ") + "\n  return x")
    message = refusal("-i 2x4")
    assert re.search(f"cannot export the model: .*{cause}", message)
    assert "in Net.forward" in message


def test_a_state_that_never_settles_is_named():
    use(ACCUMULATOR)
    assert "self.calls goes from 31 to 32" in refusal("-i [2]")


def test_results_whose_sizes_change_are_refused():
    methods = """
    def forward(self, x: Tensor) -> Tensor:
      last = self.last
      self.last = x
      return last
    """
    use(Module(methods, {"last": np.zeros(0, np.float32)}))
    assert "from (Float(0)) to (Float(2, 4))" in refusal("-i 2x4")


def test_other_mistakes_are_named(monkeypatch):
    assert "returns only tensors and numbers" in refusal("--method describe")
    assert "aten::linear" in refusal("-i 2x5", status=1)
    assert "both be named net_forward" in refusal("-i 2x4 --also forward -i 1x4", status=2)
    assert "choose host, avx2, avx512, aarch64" in refusal("-i 2x4 --target mips", status=2)
    assert "-o policy" in command("compile model.pt -i 2x4 --emit so", status=2)
    assert "cannot write missing/libnet.so" in command("compile model.pt -i 2x4 --emit so -o missing/net", status=3)
    monkeypatch.setenv("PATH", "/nowhere")
    assert "install the package lld" in refusal("-i 2x4")


def test_the_control_loop_balances_its_pole():
    command("compile -i 1x4 --emit so -o policy", EXAMPLES / "control/policy.pt")
    output_of("cc", EXAMPLES / "control/loop.c", "-I.", "-L.", "-lpolicy", "-lm", "-Wl,-rpath,$ORIGIN", "-o", "loop")
    angles = [abs(float(angle)) for angle in re.findall(r"angle +(\S+)", output_of("./loop"))]
    assert angles[0] > 0.2
    assert angles[-1] < 0.01


@pytest.mark.parametrize("precision", ["bf16", "int8", "int8-weights", "int4"])
def test_a_library_computes_in_the_precision_that_was_asked_for(target, precision):
    weight, x = floats(128, 256, seed=1), floats(5, 256)
    use(Module("def forward(self, x: Tensor) -> Tensor:\n  return torch.linear(x, self.weight)", {"weight": weight}))
    with export(f"-i 5x256 --precision {precision}", target) as net:
        (result,) = net(x)
    assert_close(result, relight.load("model.pt", precision=precision)(x))
    assert np.abs(result - (x @ weight.T)).max() > 0.01


def test_a_decoder_updates_its_cache_in_place_and_a_fault_undoes_that(target):
    use(DECODER)
    reference = relight.load("model.pt", opt_level=0)
    with export("-i 1x4x1x16 -i 1:i64", target) as net:
        for position in range(5):
            x = floats(1, 4, 1, 16, seed=position)
            # The keys have room for this position, and the table after them has not.
            assert net.call("forward", x * 3, np.array([250])).status == 1
            assert_close(net(x, np.array([position]))[0], reference(x, np.array([position])))
