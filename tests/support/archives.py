"""Writes TorchScript archives, and the files of `torch.save`, without PyTorch."""

import io
import pickle
import struct
import textwrap
import zipfile
from dataclasses import dataclass, field

STORAGES = {"float32": "Float", "float64": "Double", "int64": "Long", "int32": "Int", "bool": "Bool"}
STORAGES |= {"float16": "Half", "int8": "Char", "uint8": "Byte"}


@dataclass
class Module:
    """A module's class and its one object. In `methods`, `self` needs no annotation."""

    methods: str
    attributes: dict = field(default_factory=dict)
    parameters: tuple = ()
    name: str = "Net"

    def source(self):
        fields = [f"__parameters__ = {list(self.parameters)}".replace("'", '"')]
        fields += [f'__annotations__["{name}"] = {annotation(value)}' for name, value in self.attributes.items()]
        body = "\n".join([*fields, textwrap.dedent(self.methods).strip()])
        inner = [value.source() for value in self.attributes.values() if isinstance(value, Module)]
        return "".join([f"class {self.name}(Module):\n{textwrap.indent(body, '  ')}\n", *inner])


@dataclass
class Custom:
    """An object of a class that is written in C++, such as `lab.RunningSum`."""

    name: str
    state: object


def annotation(value):
    match value:
        case Custom():
            return f"__torch__.torch.classes.{value.name}"
        case Module():
            return f"__torch__.{value.name}"
        case list():
            return f"List[{annotation(value[0])}]"
    return "Tensor" if hasattr(value, "shape") else type(value).__name__


class Pickler:
    """Writes the opcodes that PyTorch does, and collects the tensors' records."""

    def __init__(self, device="cpu"):
        self.device = device
        self.records = []

    def dumps(self, value):
        return pickle.PROTO + b"\x02" + self.encode(value) + pickle.STOP

    def encode(self, value):
        match value:
            case None:
                return pickle.NONE
            case bytes():  # Opcodes.
                return value
            case bool():
                return pickle.NEWTRUE if value else pickle.NEWFALSE
            case int():
                return pickle.BININT + struct.pack("<i", value)
            case float():
                return pickle.BINFLOAT + struct.pack(">d", value)
            case str():
                return pickle.BINUNICODE + struct.pack("<I", len(value.encode())) + value.encode()
            case tuple():
                return self.marked(value) + pickle.TUPLE
            case list():
                return pickle.EMPTY_LIST + self.marked(value) + pickle.APPENDS
            case dict():
                parts = [part for entry in value.items() for part in entry]
                return pickle.EMPTY_DICT + self.marked(parts) + pickle.SETITEMS
            case Module():
                instance = named("__torch__", value.name) + pickle.EMPTY_TUPLE + pickle.NEWOBJ
                return instance + self.encode(value.attributes) + pickle.BUILD
            case Custom():
                instance = named(*annotation(value).rsplit(".", 1)) + pickle.EMPTY_TUPLE + pickle.NEWOBJ
                return instance + self.encode(value.state) + pickle.BUILD
        return self.sparse(value) if hasattr(value, "layout") else self.tensor(value.copy(order="C"))

    def marked(self, values):
        return pickle.MARK + b"".join(map(self.encode, values))

    def tensor(self, array):
        kind = named("torch", STORAGES[array.dtype.name] + "Storage")
        storage = self.encode(("storage", kind, str(len(self.records)), self.device, array.size)) + pickle.BINPERSID
        self.records.append(array.tobytes())
        strides = tuple(stride // array.itemsize for stride in array.strides)
        arguments = self.encode((storage, 0, array.shape, strides, False, {}))
        return named("torch._utils", "_rebuild_tensor_v2") + arguments + pickle.REDUCE

    def sparse(self, parts):
        layout = {"sparse_coo": 1, "sparse_csr": 2}[parts.layout]
        arguments = self.encode((layout, parts.shape, False, *parts.tensors, {}))
        return named("torch._utils", "_rebuild_sparse_tensor") + arguments + pickle.REDUCE


def named(module, name):
    return pickle.GLOBAL + f"{module}\n{name}\n".encode()


def saved(value, *, version=10, device="cpu", members=None):
    """The bytes that `torch.save` writes for `value`, with further `members`."""
    pickler = Pickler(device)
    contents = {"version": f"{version}\n", "data.pkl": pickler.dumps(value), **(members or {})}
    contents |= {f"data/{key}": record for key, record in enumerate(pickler.records)}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as file:
        for name, data in contents.items():
            file.writestr(f"archive/{name}", data)
    return buffer.getvalue()


def archive(module, *, members=None, **options):
    """The bytes that `torch.jit.save` writes for `module`, which may be just the source of its methods."""
    module = Module(module) if isinstance(module, str) else module
    code = {"code/__torch__.py": module.source(), "constants.pkl": Pickler().dumps(())}
    return saved(module, members=code | (members or {}), **options)


def members_of(contents):
    with zipfile.ZipFile(io.BytesIO(contents)) as file:
        return {name: file.read(name) for name in file.namelist()}


def zipped(members, compression=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as file:
        for name, data in members.items():
            file.writestr(name, data)
    return buffer.getvalue()
