"""Files as other tools write them give the same result as the clean ones."""

import io
import os
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import relight
from archives import Pickler, archive, members_of, saved, zipped
from commands import X, command, use
from models import CLASSIFIER, assert_close, classify

pytestmark = pytest.mark.usefixtures("scratch_folder")

MEMBERS = members_of(archive(CLASSIFIER, members={"extra/config.txt": "rate=16000"}))
FORK = b"\x00\x05\x16\x07\x00\x02\x00\x00Mac OS X"


def renamed(old, new):
    return zipped({name.replace(old, new): data for name, data in MEMBERS.items()})


def with_litter(members):
    forks = {f"__MACOSX/{Path(name).parent}/._{Path(name).name}": FORK for name in members}
    beside = {f"{Path(name).parent}/{litter}": FORK for name in members for litter in (".DS_Store", "._x.npy")}
    return zipped(forks | beside | members)


def streamed():
    """Written to a pipe, so that sizes follow the data."""

    class Pipe(io.BytesIO):
        def seek(self, *arguments):
            raise OSError

    pipe = Pipe()
    with zipfile.ZipFile(pipe, "w", zipfile.ZIP_DEFLATED) as file:
        file.comment = b"made by another tool"
        for name, data in MEMBERS.items():
            file.writestr(name, data)
    return pipe.getvalue()


def zip64():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(zipfile, "ZIP64_LIMIT", -1)
        return zipped(MEMBERS)


REZIPPED = {
    "deflated": lambda: zipped(MEMBERS),
    "reversed": lambda: zipped(dict(reversed(MEMBERS.items()))),
    "folder entries": lambda: zipped({"archive/": b"", "archive/code/": b"", "archive/extra/": b""} | MEMBERS),
    "macOS": lambda: with_litter(MEMBERS),
    "no folder": lambda: renamed("archive/", ""),
    "two folders": lambda: renamed("archive/", "./Téléchargements/my model/"),
    "backslashes": lambda: renamed("/", "\\"),
    "streamed": streamed,
    "zip64": zip64,
}


def result(*words):
    command("run -o out.npz", *words)
    with np.load("out.npz") as file:
        return file["output0"]


@pytest.mark.parametrize("how", REZIPPED)
def test_an_archive_may_be_zipped_again(how):
    model = relight.load(REZIPPED[how]())
    assert_close(model(X), classify(X))
    assert model.extra_files == {"config.txt": b"rate=16000"}


def test_members_may_lie_beyond_4_gb():
    with open("large.pt", "wb") as sparse, zipfile.ZipFile(sparse, "w") as file:
        for name, data in MEMBERS.items():
            file.writestr(name, data)
            file.start_dir += 1 << 30  # A hole before the next member.
    assert os.path.getsize("large.pt") > 5 << 30
    assert_close(relight.load("large.pt")(X), classify(X))


@pytest.mark.parametrize("name", ["model", "model.ir", "a=b.npy", "mon modèle (1).PT"])
def test_an_archive_may_have_any_name(name):
    os.rename("model.pt", name)
    assert_close(result(name, "-i", "x.npy"), classify(X))
    assert "aten::linear" in command("opt", name)


def test_an_archive_may_come_through_a_pipe():
    line = [sys.executable, "-m", "relight", "run", "/dev/stdin", "-i", "x.npy", "-o", "y.npy"]
    subprocess.run(line, input=archive(CLASSIFIER), check=True)
    assert_close(np.load("y.npy"), classify(X))


def npy(array, version=None):
    buffer = io.BytesIO()
    np.lib.format.write_array(buffer, array, version)
    return buffer.getvalue()


INPUTS = {
    "version 2": lambda: npy(X, (2, 0)),
    "version 3": lambda: npy(X, (3, 0)),
    "Fortran order": lambda: npy(np.asfortranarray(X)),
    "big-endian": lambda: npy(X.astype(">f4")),
    "Python 2": lambda: npy(X).replace(b"(2, 4), }  ", b"(2L, 4L), }"),
    "compressed": lambda: zipped({"x.npy": npy(X)}),
    "macOS": lambda: with_litter({"inputs/x.npy": npy(X)}),
    "torch.save": lambda: saved(X),
    "torch.save, zipped again": lambda: with_litter(members_of(saved(X))),
}


@pytest.mark.parametrize("how", INPUTS)
def test_an_input_may_take_any_form_and_name(how):
    Path("rate=16 kHz é").write_bytes(INPUTS[how]())
    assert_close(result("model.pt", "-i", "x=rate=16 kHz é"), classify(X))


def test_a_saved_negative_view_keeps_its_sign():
    members = members_of(saved(X))
    end = pickle.TUPLE + pickle.REDUCE + pickle.STOP
    members["archive/data.pkl"] = members["archive/data.pkl"].replace(end, Pickler().encode({"neg": True}) + end)
    Path("x.pt").write_bytes(zipped(members))
    assert_close(result("model.pt", "-i", "x.pt"), classify(-X))


RETYPED = {
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "tabs": lambda text: text.replace("\n  ", "\n\t"),
    "no indentation": lambda text: "\n".join(line.strip() for line in text.splitlines()),
}


@pytest.mark.parametrize("how", RETYPED)
@pytest.mark.parametrize("name", ["graph.ir", "graph.graphml"])
def test_graphs_may_be_typed_otherwise(name, how):
    use("""
        def forward(self, x: Tensor, n: int) -> Tensor:
          for i in range(n):
            x = torch.div(x, 2, rounding_mode="floor")
          return x
        """)
    command("opt model.pt -o", name)
    Path("retyped").write_bytes(RETYPED[how](Path(name).read_text()).encode())
    assert command("opt -O0 retyped") == command("opt -O0", name)
