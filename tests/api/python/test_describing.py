"""What a user learns from `repr`, from `help` and from a type checker."""

import ast
import inspect
from pathlib import Path

import pytest

import relight
from archives import archive
from commands import X, command
from models import CLASSIFIER
from relight import _native


def test_a_model_shows_its_mode_options_methods_and_submodules():
    model = relight.load(archive(CLASSIFIER), opt_level=1)
    assert repr(model).splitlines() == [
        "<relight.Module Classifier, training, opt_level=1",
        "  forward(x: Tensor, scale: float = 2.0) -> Tensor",
        "  describe() -> Tuple[str, bool]",
        "  submodules: head>",
    ]
    assert repr(model.eval().head) == "<relight.Module Linear, opt_level=1\n  forward(input: Tensor) -> Tensor>"
    assert repr(model.describe) == "<relight.Method describe() -> Tuple[str, bool]>"


@pytest.mark.usefixtures("scratch_folder")
def test_the_other_objects_show_what_they_hold():
    assert repr(relight.Tensor(X, requires_grad=True)) == "<relight.Tensor Float(2, 4), requires_grad>"
    assert repr(relight.Budget(seconds=2)) == "relight.Budget(seconds=2, memory=None)"
    assert repr(relight.optimize("model.pt", opt_level=0)) == "<relight.Optimized 0 runs of passes>"
    inlined = relight.optimize("model.pt", passes=["inline_calls"])
    assert f"{inlined.passes[0].nodes_before} to {inlined.passes[0].nodes_after} nodes" in repr(inlined)
    with relight.register_op("shown::op() -> ()", print) as registration:
        assert repr(registration) == "<relight.Registration shown::op() -> ()>"
    assert repr(registration).endswith(", removed>")
    with relight.profile() as profile:
        relight.load("model.pt")(X)
        assert "still recording" in repr(profile)
    assert "aten::" in repr(profile)


@pytest.mark.usefixtures("scratch_folder")
def test_the_version_is_the_commands():
    assert relight.__version__ == command("--version").strip()


def public_names():
    for name in set(relight.__all__) - {"__version__", "libtorch_prefix"}:
        value = getattr(relight, name)
        yield name, value
        if inspect.isclass(value):
            yield from ((f"{name}.{key}", member) for key, member in vars(value).items() if not key.startswith("_"))


def test_every_public_name_has_a_sentence_of_help():
    # The native module's functions have their signature as a docstring in any case.
    described = {name: (value.__doc__ or "").rstrip().endswith(".") for name, value in public_names()}
    fields = {
        f"{kind.__name__}.{field}"
        for kind in (relight.Frame, relight.Optimized, relight.PassRun)
        for field in kind._fields
    }
    assert {name for name, has_help in described.items() if not has_help} <= fields


def declared_names(body):
    return {
        getattr(node, "name", None) or node.target.id
        for node in body
        if hasattr(node, "name") or hasattr(node, "target")
    }


def public(names):
    return {name for name in names if not name.startswith("_")}


def test_the_stub_has_the_names_of_the_native_module():
    stub = ast.parse(Path(relight.__file__).with_name("_native.pyi").read_text())
    assert public(declared_names(stub.body)) == public(vars(_native))
    for kind in [node for node in stub.body if isinstance(node, ast.ClassDef)]:
        # A session's `settings` is set by the Python side.
        assert public(declared_names(kind.body)) - {"settings"} == public(vars(getattr(_native, kind.name))), kind.name
