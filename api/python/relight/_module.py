"""Loading a model, and reaching its methods, attributes and submodules."""

from __future__ import annotations

import io
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, BinaryIO

from relight._error import WRONG_USAGE, Error
from relight._native import Session, save
from relight._sessions import Settings, clone_session, open_session


def load(
    source: str | os.PathLike[str] | bytes | BinaryIO,
    *,
    device: str = "cpu",
    opt_level: int = 2,
    threads: int | None = None,
    precision: str = "f32",
    fallback: str | None = None,
    limits: Mapping[str, int] | None = None,
) -> Module:
    """Load an archive of torch.export or TorchScript from a path, from bytes, or from a binary file object.

    `opt_level` 0 interprets the model as it was saved, 1 optimizes its graphs first, and 2 also compiles them.
    `threads` defaults to the number of processors that the process may use.
    `precision` "bf16" or "int8" lets products with the model's weights round their operands to that type.
    "int8-weights" and "int4" round the weights in groups, and take exceptions, as in "int4,head=f32".
    With `fallback="torch"`, the installed PyTorch runs the operators that Relight lacks.
    `limits`, such as `{"source_bytes": 1 << 28}`, replace the default bounds on what a file can make Relight do.
    The only `device` is "cpu". A file that cannot be read, or that is refused, raises `relight.Error`.
    """
    settings = Settings(str(device), opt_level, threads, precision, fallback, dict(limits) if limits else None)
    if isinstance(source, (str, os.PathLike)):
        return Module(open_session(source, settings))
    if isinstance(source, io.TextIOBase):
        raise Error("the model's file must be opened in binary mode", WRONG_USAGE)
    data = source if isinstance(source, (bytes, bytearray, memoryview)) else source.read()
    return Module(open_session(bytes(data), settings))


class Module:
    """A loaded model, or one of its submodules.

    Calling it runs `forward` between the module's hooks. Its methods, attributes and submodules read as Python
    attributes, or by `module[name]` where the name is no identifier or is one of this class's own.
    A tensor of the state reads as a view of it, so `module.total[:] = 0` reaches the model. A weight that no method
    writes reads as a read-only copy; assign to the attribute to change it.

    A pickle holds the whole model with its current state and mode, and the keywords that it was loaded with.
    """

    __slots__ = ("__call__", "__forward", "__kinds", "__path", "__session")
    __call__: Callable[..., Any]

    def __init__(self, session: Session, path: tuple[str, ...] = ()) -> None:
        self.__session = session
        self.__path = path
        self.__kinds = session.members(path)
        self.__forward = session.method(session.call_method(path))
        # As a slot, it spares each call a Python frame.
        object.__setattr__(self, "__call__", self.__forward.__call__)

    def prepare(self, /, *args: Any, **kwargs: Any) -> None:
        """Compile `forward` for these arguments now, leaving the state untouched.

        With `sizes={(argument, dimension): (least, most)}`, it also compiles for the ends of those ranges and a
        few sizes between them, whose templates serve most others.
        """
        self.__forward.prepare(*args, **kwargs)

    def value_and_grad(self, /, *args: Any, wrt: int | str | Sequence[int | str] = 0, **kwargs: Any) -> tuple[Any, Any]:
        """Return what `forward` does, and the gradient of its sum with respect to one tensor among the arguments.

        `wrt` is an argument's index or name, or a path into it such as `(0, "positions")`.
        """
        return self.__forward.value_and_grad(*args, wrt=wrt, **kwargs)

    @property
    def vmap(self) -> Callable[..., Any]:
        """`vmap(in_dims=0, out_dims=0)` returns a function that runs a model of one sample on a batch.

        `in_dims` is the dimension that counts the samples, or None where they share an argument. It may also have
        an entry for each positional argument, or for each item of one.
        """
        return self.__unless_member("vmap", self.__forward.vmap)

    @property
    def jacobian(self) -> Callable[..., Any]:
        """`jacobian(*args, wrt=0, of=())` returns the result, with each tensor replaced by its derivative.

        `wrt` is as for `value_and_grad`, and `of` is an index, a key or a path that picks a part of the result.
        """
        return self.__unless_member("jacobian", self.__forward.jacobian)

    @property
    def hessian(self) -> Callable[..., Any]:
        """`hessian(*args, wrt=0, of=())` returns the second derivative of the sum of the result, or of a part of it."""
        return self.__unless_member("hessian", self.__forward.hessian)

    def __unless_member(self, name: str, transform: Callable[..., Any]) -> Callable[..., Any]:
        """Models export methods of these names, which must stay within reach."""
        return self[name] if name in self.__kinds else transform

    def clone(self) -> Module:
        """Return a model with its own copy of the current state, over the same weights and code."""
        return Module(clone_session(self.__session), self.__path)

    def __deepcopy__(self, memo: object) -> Module:
        return self.clone()

    def __reduce__(self) -> tuple[type[Module], tuple[Session, tuple[str, ...]]]:
        return Module, (self.__session, self.__path)

    def save(self, destination: str | os.PathLike[str] | BinaryIO, /) -> None:
        """Write this module with its current state, as an archive that Relight and PyTorch load.

        Unless `opt_level` is 0, its methods are optimized, and the submodules and weights that they no longer read
        are left out. A path is replaced only once the new file is complete.
        """
        if isinstance(destination, (str, os.PathLike)):
            save(self.__session, self.__path, destination)
            return
        if isinstance(destination, io.TextIOBase):
            raise Error("the model's file must be opened in binary mode", WRONG_USAGE)
        with tempfile.TemporaryDirectory() as folder:
            path = os.path.join(folder, "model.pt")
            self.save(path)
            with open(path, "rb") as file:
                shutil.copyfileobj(file, destination)

    def train(self, mode: bool = True) -> Module:
        """Set `training` here and in all submodules, and return this module."""
        self.__session.set_training(self.__path, mode)
        return self

    def eval(self) -> Module:
        """Switch off training behaviour such as dropout, and return this module."""
        return self.train(False)

    @property
    def extra_files(self) -> dict[str, bytes]:
        """The files that the author attached to the archive."""
        return self.__session.extra_files()

    def compile_statistics(self) -> dict[str, float]:
        """Return the number of `plans` and `kernels` so far, and their `planning_seconds` and `codegen_seconds`."""
        return self.__session.statistics()

    def members(self) -> dict[str, str]:
        """Map each member's name to what it is: "method", "module", "parameter", "buffer" or "attribute"."""
        return dict(self.__kinds)

    def keys(self) -> list[str]:
        """Return the names of the submodules."""
        return [name for name, kind in self.__kinds.items() if kind == "module"]

    def __iter__(self) -> Iterator[Module]:
        return (self[name] for name in self.keys())

    def __contains__(self, name: object) -> bool:
        return name in self.__kinds

    def __getitem__(self, key: str | int) -> Any:
        name = self.keys()[key] if isinstance(key, int) else key
        path = (*self.__path, name)
        match self.__kinds[name]:
            case "method":
                return self.__session.method(path)
            case "module":
                return Module(self.__session, path)
            case _:
                return self.__session.attribute(path)

    def __setitem__(self, name: str, value: object) -> None:
        self.__session.set_attribute((*self.__path, name), value)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_Module__") or name not in self.__kinds:
            raise AttributeError(f"the model has no method, attribute or submodule {name!r}")
        return self[name]

    def __setattr__(self, name: str, value: object) -> None:
        if name.startswith("_Module__"):
            super().__setattr__(name, value)
        else:
            self[name] = value

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.__kinds]

    def __repr__(self) -> str:
        facts = [self.__session.type_name(self.__path)]
        if self.__kinds.get("training") == "attribute" and self["training"]:
            facts.append("training")
        chosen = self.__session.settings.without_defaults()
        facts += [f"{name}={value!r}" for name, value in chosen.items()]
        methods = dict.fromkeys(self[name].signature for name, kind in self.__kinds.items() if kind == "method")
        submodules = [f"submodules: {', '.join(self.keys())}"] if self.keys() else []
        return "\n  ".join([f"<relight.Module {', '.join(facts)}", *methods, *submodules]) + ">"
