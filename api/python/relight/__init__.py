"""Run torch.export and TorchScript archives without PyTorch.

model = relight.load("model.pt")
y = model(x)
"""

from pathlib import Path

from relight._budget import Budget
from relight._error import Error, Frame
from relight._module import Module, load
from relight._native import Method, Operator, Tensor, __version__, canonical_schema, load_library
from relight._operators import DispatchMode, Registration, register_op
from relight._optimize import Optimized, PassRun, optimize, pass_names
from relight._parts import Parts
from relight._profile import Profile, profile

libtorch_prefix: str = str(Path(__file__).with_name("relight-libtorch"))
"""A folder that is shaped like libtorch, for `CMAKE_PREFIX_PATH`."""

__all__ = [
    "Budget",
    "DispatchMode",
    "Error",
    "Frame",
    "Method",
    "Module",
    "Operator",
    "Optimized",
    "Parts",
    "PassRun",
    "Profile",
    "Registration",
    "Tensor",
    "__version__",
    "canonical_schema",
    "libtorch_prefix",
    "load",
    "load_library",
    "optimize",
    "pass_names",
    "profile",
    "register_op",
]
