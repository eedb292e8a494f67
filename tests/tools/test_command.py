from pathlib import Path

import numpy as np
import pytest

from archives import Pickler, saved
from commands import X, command, report, use
from models import (
    ACCUMULATOR,
    BIAS,
    CLASSIFIER,
    HOOKED,
    OVERLOADED,
    WEIGHT,
    WITH_UNKNOWN_OPERATORS,
    assert_close,
    classify,
)

DIGITS = Path(__file__).parents[2] / "examples" / "digits"


pytestmark = pytest.mark.usefixtures("scratch_folder")


def results(options, *words):
    command(f"run model.pt -o out.npz {options}", *words)
    with np.load("out.npz") as file:
        return dict(file)


def test_inspect_summarizes_a_model():
    summary = report("inspect model.pt")
    assert summary["methods"][0].startswith("forward(x: Tensor, scale: float = 2")
    assert "label: str" in summary["attributes"]
    assert (summary["version"], summary["parameters"], summary["extra_files"]) == (10, 15, ["config.txt"])
    assert (summary["state"], summary["missing_operators"], summary["records"]["data/"]) == ([], {}, 2)
    assert "parameters: 15" in command("inspect model.pt")


def test_inspect_shows_state():
    use(ACCUMULATOR)
    assert report("inspect model.pt")["state"] == ["self.total: Float(2)", "self.calls: int"]


@pytest.mark.parametrize(
    ("view", "text"),
    [
        ("--ops", "aten::tanh: 1"),
        ("--code", "class Linear(Module):"),
        ("--graph", "prim::CallMethod"),
        ("--records", "code/__torch__.py"),
        ("--extra config.txt", "rate=16000"),
    ],
)
def test_inspect_has_views(view, text):
    assert text in command(f"inspect model.pt {view}")


def test_unknown_operators_are_all_listed_and_fail_only_if_reached():
    use(WITH_UNKNOWN_OPERATORS)
    place = "code/__torch__.py:5, in Net.forward"
    assert report("inspect model.pt")["missing_operators"] == {"acme::warp": [place], "acme::weft": [place]}
    assert_close(results("-i x.npy")["output0"], -X)
    assert "acme::warp" in command("run model.pt -i x.npy -i true", status=4)


@pytest.mark.parametrize("level", "012")
def test_run_saves_the_result(level):
    assert_close(results(f"-i x.npy -O{level}")["output0"], classify(X))


@pytest.mark.parametrize(
    "inputs",
    ["x.npy -i 3", "scale=3.0 -i x=x.npy", "named.npz", "ordered.npz", "arguments.pt", "x=1.npy -i 3", "f.npy -i 3"],
)
def test_run_reads_each_kind_of_file(inputs):
    np.savez_compressed("named.npz", scale=3.0, x=X)
    np.savez("ordered.npz", X, 3.0)
    np.save("x=1.npy", X)
    np.save("f.npy", np.asfortranarray(X).astype(">f4"))
    Path("arguments.pt").write_bytes(saved((X, 3.0)))
    assert_close(results(f"-i {inputs}")["output0"], classify(X, 3))


@pytest.mark.parametrize(
    ("text", "shape", "dtype"), [("2x3", (2, 3), "f4"), ("[2,1,3]", (2, 1, 3), "f4"), ("1x8:i64", (1, 8), "i8")]
)
def test_run_fills_a_shape(text, shape, dtype):
    use("def forward(self, x: Tensor) -> Tensor:\n  return x")
    filled = results(f"-i {text}")["output0"]
    assert (filled.shape, filled.dtype) == (shape, dtype)


def test_one_tensor_stands_for_a_list_of_one():
    use("def forward(self, images: List[Tensor]) -> Tensor:\n  return torch.stack(images)")
    assert_close(results("-i x.npy")["output0"], X[None])
    assert results("-i images=3x2x2")["output0"].shape == (1, 3, 2, 2)


def test_the_seed_decides_random_inputs():
    first, again, other = (results(f"-i 2x4 --seed {seed}")["output0"].tolist() for seed in (1, 1, 2))
    assert first == again != other


def test_run_reads_literals_and_names_results_by_key():
    use("""
        def forward(self, a: int, b: bool, c: str, d: List[int]) -> Tuple[int, bool, Dict[str, str], List[int]]:
          return (a, b, {"text": c}, d)
        """)
    outputs = report("run model.pt -i -16000 -i true -i b.c=d -i [1,2]")["outputs"]
    assert outputs == {"output0": -16000, "output1": True, "text": "b.c=d", "output2": 1, "output3": 2}


def test_a_value_in_brackets_stays_one_value():
    use("def forward(self, a: List[List[int]], b: List[int], c: str) -> Any:\n  return (a, b, c)")
    command("run model.pt -i [[11]] [2,3] --input=[d] -o out[1]")
    assert Path("out[1]").exists()
    assert list(report("run model.pt -i [[11]] [2,3] --input=[d]")["outputs"].values()) == [11, 2, 3, "[d]"]


def test_run_calls_other_methods():
    assert report("run model.pt --method describe")["outputs"] == {"output0": "cats", "output1": True}
    assert_close(results("--method head.forward -i x.npy")["output0"], X @ WEIGHT.T + BIAS)


def test_run_applies_hooks_unless_a_method_is_named():
    use(HOOKED)
    assert_close(results("-i x.npy")["output0"], 3 * (X + 1))
    assert_close(results("-i x.npy --method forward")["output0"], 2 * X)


def test_run_chooses_an_overload():
    use(OVERLOADED)
    assert_close(results("-i x.npy")["output0"], -X)
    assert results("--method forward__1 -i abc -i times=3")["output0"] == 9


def test_run_falls_back_on_traced_inputs():
    use(CLASSIFIER)
    assert "relight run model.pt -i x=x.npy" in command("run model.pt", status=2)
    pickler = Pickler()
    traced = pickler.dumps({"forward": [X]})
    use(CLASSIFIER, members={"traced_inputs.pkl": traced, "traced_inputs/0": pickler.records[0]})
    assert_close(results("")["output0"], classify(X))


def test_the_example_gives_one_answer_at_all_levels():
    Path("model.pt").write_bytes((DIGITS / "model.pt").read_bytes())
    interpreted, compiled = (results(f"-O{level} -i", DIGITS / "sample.npy") for level in (0, 2))
    assert interpreted.keys() == compiled.keys() != set()
    for name, value in compiled.items():
        assert_close(value, interpreted[name])


def test_opt_writes_text_that_it_reads_back():
    command("opt model.pt -o model.ir")
    text = Path("model.ir").read_text()
    assert "aten::tanh" in text
    assert "prim::CallMethod" not in text
    assert command("opt model.ir -O0") == text


def test_opt_runs_only_the_named_passes():
    Path("dead.ir").write_text("graph(%x : Tensor):\n  %y : Tensor = aten::neg(%x)\n  return (%x)\n")
    assert "aten::neg" in command("opt dead.ir --passes merge_duplicates")
    assert "aten::neg" not in command("opt dead.ir --passes merge_duplicates,remove_dead_code")


def test_bench_reports_its_figures():
    figures = report("bench model.pt -i 64x4 --seconds 0")
    assert min(figures[name] for name in ("first_call_ms", "plan_ms", "peak_mb")) > 0
    assert 0 < figures["p50_ms"] <= figures["p99_ms"] <= figures["max_ms"]
    assert 0 < figures["compiled_fraction"] <= 1
    assert report("bench model.pt -i 64x4 --seconds 0 -O1")["compiled_fraction"] == 0


def test_bench_draws_a_size_from_a_range_for_each_call():
    figures = report("bench model.pt -i {2..900}x4 --seconds 0")
    assert figures["captures"] == 1
    assert figures["plans"] >= 4
    assert 0 < figures["instance_ms"] < figures["plan_ms"]


def test_a_name_ties_sizes_together():
    use("def forward(self, x: Tensor, y: Tensor) -> Tensor:\n  return torch.mm(x, y)")
    assert report("bench model.pt -i 2x{n=2..900} -i y=[{n},3]:f32 --seconds 0")["plans"] >= 4


@pytest.mark.parametrize(
    ("line", "text"),
    [
        ("bench model.pt -i {9..2}x4", "holds no sizes"),
        ("bench model.pt -i {n}x4", "needs a range before it"),
        ("compile model.pt -i {2..9}x4 --emit asm", "only `relight bench` and `--emit so` take"),
    ],
)
def test_a_range_that_cannot_be_used_is_refused(line, text):
    assert text in command(line, status=2)


@pytest.mark.parametrize(("form", "text"), [("llvm", "define "), ("asm", ".text")])
def test_compile_emits_code(form, text):
    command(f"compile model.pt -i 1x4 --emit {form} -o code")
    assert text in Path("code").read_text()


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("run model.pt -i 2x5", 1, "error: aten::linear: the input has 5 features"),
        ("", 2, "--help"),
        ("run model.pt --fast", 2, "--fast"),
        ("run model.pt -i 2x4 -O3", 2, "-O"),
        ("run model.pt -i banana", 2, "neither a file nor a shape"),
        ("run model.pt -i 2x4 -i 1 -i 1", 2, "at most 2 arguments"),
        ("run model.pt --method predict", 2, "describe()"),
        ("inspect model.pt --extra absent", 2, "no extra file"),
        ("opt model.pt --passes remove-dead-cod", 2, "did you mean 'remove_dead_code'"),
        ("opt model.pt --methods predict", 2, "describe"),
        ("opt model.pt -o model.onnx", 2, ".graphml"),
        ("opt model.pt -i 2x4", 2, "picture"),
        ("opt", 2, "name a model"),
        ("profile model.pt -i 2x4 --counters luck", 2, "cycles"),
        ("verify model.pt -i 2x5", 1, "the input has 5 features"),
        ("opt model.pt -o absent/out.pt", 3, "absent/out.pt"),
        ("run absent.pt -i 2x4", 3, "absent.pt"),
        ("run model.pt -i absent.npy", 3, "absent.npy"),
        ("run model.pt -i x.npy -o absent/out.npz", 3, "absent/out.npz"),
        ("run model.pt -i truncated.npy", 3, "truncated.npy"),
        ("run model.pt -i empty", 3, "empty"),
        ("inspect empty", 3, "empty"),
        ("inspect truncated.pt", 3, "truncated.pt"),
        ("inspect x.npy", 3, "x.npy"),
        ("inspect .", 3, "it is a folder"),
        ("inspect checkpoint.pt", 3, "torch.jit.save"),
        ("run model.pt -i 2x4 --device mps", 4, "mps"),
    ],
)
def test_failures_have_a_status_and_a_message(line, status, message):
    Path("empty").touch()
    Path("truncated.pt").write_bytes(Path("model.pt").read_bytes()[:500])
    Path("truncated.npy").write_bytes(Path("x.npy").read_bytes()[:-4])
    Path("checkpoint.pt").write_bytes(saved({"weight": WEIGHT}))
    assert message in command(line, status=status)
