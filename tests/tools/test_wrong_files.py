"""What people pass by mistake is named, with the remedy."""

import gzip
import pickle
import struct
import zipfile
from pathlib import Path

import pytest

from archives import archive, members_of, saved, zipped
from commands import X, command
from models import CLASSIFIER

pytestmark = pytest.mark.usefixtures("scratch_folder")

MODEL = archive(CLASSIFIER)
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"
OLD_CHECKPOINT = pickle.dumps(0x1950A86A20F9469CFC6C, protocol=2)


def safetensors(header_size):
    return struct.pack("<Q", header_size) + b'{"bias":{"dtype":"F32"}}'.ljust(header_size)


MODELS = {
    "checkpoint": (saved({"bias": X}), "torch.save checkpoint", "torch.jit.save"),
    "old checkpoint": (OLD_CHECKPOINT, "torch.save checkpoint", "torch.jit.save"),
    "pointer": (POINTER, "Git LFS pointer", "git lfs pull"),
    "page": (b"<!DOCTYPE html><html>", "HTML page", "download it again"),
    "indented page": (b"\xef\xbb\xbf\r\n\n  <html>", "HTML page", "download it again"),
    "ONNX": (b"\x08\x08\x12\x07pytorch\x1a\x052.1.0", "ONNX", "torch.jit.save"),
    "safetensors": (safetensors(64), "safetensors", "torch.jit.save"),
    "safetensors that start as ONNX": (safetensors(0x108), "safetensors", "torch.jit.save"),
    "safetensors that start as HTML": (safetensors(0x3C), "safetensors", "torch.jit.save"),
    "safetensors that start as zip": (safetensors(0x4B50), "safetensors", "torch.jit.save"),
    "compiled pt2": (zipped({"m/archive_format": "pt2", "m/data/aotinductor/a.so": ""}), "AOTInductor", "export.save"),
    "pte": (b"<\0\0\0ET12" + bytes(64), "ExecuTorch", "torch.export.save"),
    "flatbuffer": (b"<\0\0\0PTMF" + bytes(64), "flatbuffer", "torch.jit.save"),
    "model.json": (zipped({"m/version": "1", "m/model.json": "{}"}), "model.json", "save it again"),
    "empty": (b"", "empty", "download"),
    "truncated": (MODEL[: len(MODEL) // 2], "truncated", "download"),
    "last bytes missing": (MODEL[:-10], "truncated", "download"),
    "inside a zip": (zipped({"model.pt": MODEL}), "file inside", "unpack"),
    "gzip": (gzip.compress(MODEL), "gzip", "unpack"),
    "LZMA": (zipped(members_of(MODEL), zipfile.ZIP_LZMA), "compressed by another method", "Deflate"),
}

INPUTS = {
    "pointer": (POINTER, "Git LFS pointer"),
    "page": (b"<html>", "HTML page"),
    "empty": (b"", "empty"),
    "truncated": (saved(X)[:100], "truncated"),
    "old torch.save": (OLD_CHECKPOINT, "old format"),
    "pt2": (zipped({"m/archive_format": "pt2"}), "exported model"),
}


@pytest.mark.parametrize("kind", MODELS)
def test_names_what_is_no_model(kind):
    contents, name, remedy = MODELS[kind]
    Path("file").write_bytes(contents)
    message = command("run file -i x.npy", status=3)
    assert name in message
    assert remedy in message


@pytest.mark.parametrize("kind", INPUTS)
def test_names_what_is_no_input(kind):
    contents, name = INPUTS[kind]
    Path("file").write_bytes(contents)
    assert name in command("run model.pt -i file", status=3)


def test_names_an_unpacked_archive():
    zipfile.ZipFile("model.pt").extractall()
    assert "folder" in command("inspect archive", status=3)
