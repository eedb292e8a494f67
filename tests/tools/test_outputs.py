"""The command loses no file, leaves none behind, and ignores no flag."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import relight
from commands import X, command, log_of
from models import assert_close, classify

pytestmark = pytest.mark.usefixtures("scratch_folder")


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def run(line, **options):
    return subprocess.run(
        [sys.executable, "-m", "relight", *line.split()], stderr=subprocess.PIPE, text=True, **options
    )


@pytest.fixture(scope="module")
def interrupter(tmp_path_factory):
    library = tmp_path_factory.mktemp("interrupter") / "interrupter.so"
    subprocess.run(["cc", "-shared", "-fPIC", Path(__file__).with_name("interrupter.c"), "-o", library], check=True)
    return library


@pytest.mark.parametrize(
    ("line", "victim"),
    [
        ("run model.pt -i x.npy -o model.pt", "the model"),
        ("run model.pt -i x.npy -o folder/../model.pt", "the model"),
        ("run model.pt -i x.npy -o symbolic", "the model"),
        ("run symbolic -i x.npy -o model.pt", "the model"),
        ("run model.pt -i x.npy -o hard", "the model"),
        ("run model.pt -i x.npy -o x.npy", "the input"),
        ("run model.pt -i x=x.npy -o ./x.npy", "the input"),
        ("opt graph.ir -o graph.ir", "the model"),
        ("opt model.pt -o symbolic", "the model"),
        ("opt model.pt -i x.dot -o x.dot", "the input"),
        ("profile model.pt -i x.npy --trace model.pt", "the model"),
        ("profile model.pt -i x.npy --stacks x.npy", "the input"),
        ("profile model.pt -i x.npy --trace new --stacks folder/../new", "the other output"),
        ("compile model.pt -i x.npy --emit asm -o model.pt", "the model"),
        ("compile libnet.so -i x.npy --emit so -o net", "the model"),
        ("compile model.pt -i x.npy --also head.forward -i x.h --emit so -o x", "the input"),
    ],
)
def test_an_output_replaces_nothing_that_the_command_uses(line, victim):
    os.mkdir("folder")
    os.symlink("model.pt", "symbolic")
    os.link("model.pt", "hard")
    for source, copy in ("model.pt", "libnet.so"), ("x.npy", "x.h"), ("x.npy", "x.dot"):
        shutil.copy(source, copy)
    Path("graph.ir").write_text("graph(%x : Tensor):\n  return (%x)\n")
    before = files()
    assert f"would replace {victim}" in command(line, status=2)
    assert files() == before


def test_an_output_does_not_replace_the_standard_input():
    command("opt model.pt -o graph.ir")
    with open("graph.ir") as graph:
        assert "would replace the model" in run("opt - -o graph.ir", stdin=graph).stderr


def test_an_archive_may_be_optimized_in_place():
    command("opt model.pt -o model.pt")
    assert "CallMethod" not in command("inspect model.pt --graph")
    assert_close(relight.load("model.pt")(X), classify(X))


def test_outputs_may_share_a_pipe():
    assert "traceEvents" in command("profile model.pt -i x.npy --seconds 0 --trace /dev/stdout --stacks /dev/stdout")


@pytest.mark.parametrize("output", ["absent/out.npz", "."])
def test_the_place_of_an_output_is_checked_before_the_model_runs(output):
    assert f"cannot write {output}" in command("run model.pt -i 2x5 -o", output, status=3)


@pytest.mark.parametrize("line", ["ops", "opt model.pt"])
def test_a_full_standard_output_is_an_error(line):
    with open("/dev/full", "w") as full:
        done = run(line, stdout=full)
    assert (done.returncode, "cannot write the standard output" in done.stderr) == (3, True)


def interrupted(line, interrupter, number, call, **variables):
    """Runs a command that gets a signal when it calls a function, and checks that no file has changed."""
    before = files()
    variables |= {"SIGNAL": str(int(number)), "SIGNAL_AT": call, "LD_PRELOAD": str(interrupter), "TMPDIR": os.getcwd()}
    assert run(line, env=os.environ | variables).returncode == -number
    assert files() == before


@pytest.mark.parametrize(
    "line",
    ["run model.pt -O0 -i x.npy -o out.npz", "opt model.pt -o model.pt", "compile model.pt -i x.npy --emit so -o net"],
)
def test_a_killed_command_leaves_nothing(line, interrupter):
    interrupted(line, interrupter, signal.SIGKILL, "fsync")


def test_a_command_that_is_killed_as_it_links_leaves_nothing(interrupter):
    interrupted("compile model.pt -i x.npy --emit so -o net", interrupter, signal.SIGKILL, "posix_spawn")


def test_a_command_that_is_interrupted_as_it_renames_leaves_nothing(interrupter):
    interrupted("opt model.pt -o model.pt", interrupter, signal.SIGTERM, "rename")


def test_a_file_system_may_lack_unnamed_files(interrupter):
    line = "run model.pt -O0 -i x.npy -o y.npy"
    interrupted(line, interrupter, signal.SIGTERM, "fsync", NO_UNNAMED_FILES="1")
    run(line, env=os.environ | {"LD_PRELOAD": str(interrupter), "NO_UNNAMED_FILES": "1"}, check=True)
    assert sorted(os.listdir()) == ["model.pt", "x.npy", "y.npy"]
    assert_close(np.load("y.npy"), classify(X))


def test_new_files_obey_the_umask():
    run("compile model.pt -i x.npy --emit so -o net", umask=0o027, check=True)
    assert [os.stat(name).st_mode & 0o777 for name in ("libnet.so", "net.h")] == [0o750, 0o640]


def test_the_timeout_ends_graphviz(monkeypatch):
    Path("dot").write_text(f"#!/bin/sh\nexec {shutil.which('sleep')} 600\n")
    os.chmod("dot", 0o700)
    monkeypatch.setenv("PATH", os.getcwd())
    assert "deadline" in command("opt model.pt -o model.svg --timeout 0.3", status=1)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("inspect model.pt --extra config.txt --json", "--json"),
        ("opt model.pt --precision int8 -o out.pt", "--precision requires --input"),
        ("opt model.pt --device cuda", "--device requires --input"),
        ("opt model.pt --threads 1", "--threads requires --input"),
        ("opt model.pt --seed 1", "--seed requires --input"),
        ("opt model.pt -O0 --passes inline_calls", "--passes excludes -O"),
        ("opt model.pt --print-after-all --print-changed", "excludes"),
        ("opt model.pt --list-passes", "--list-passes excludes model"),
        ("opt --list-passes -o names.txt", "--list-passes excludes --output"),
        ("opt graph.ir --method forward", "no methods"),
        ("opt graph.ir --methods forward", "no methods"),
        ("profile model.pt -i x.npy --rows 3 --json", "--rows"),
        ("profile model.pt -i x.npy --rows -3", "--rows"),
        ("compile model.pt -i x.npy --emit so -o net --threads 2", "--threads 2"),
        ("compile model.pt -i x.npy --emit asm -O1", "-O1"),
        ("compile model.pt -i x.npy --emit asm --target avx2 --device cuda", "--device cuda"),
        ("compile model.pt -i x.npy --emit ptx --device mps", "--device mps"),
    ],
)
def test_a_flag_without_effect_is_refused(line, message):
    Path("graph.ir").write_text("graph(%x : Tensor):\n  return (%x)\n")
    assert message in command(line, status=2)


@pytest.mark.parametrize("line", ["run -o", "verify --expect", "profile --trace", "compile --emit asm --target"])
def test_an_empty_value_is_refused(line):
    assert "empty" in command(line, "", "model.pt", "-i", "x.npy", status=2)


@pytest.mark.parametrize("flags", ["-O0 --precision int8", "--precision tf32", "-O1 --threads 2"])
def test_a_permission_that_is_not_used_gets_a_note(flags):
    assert log_of(f"run model.pt -i x.npy {flags}").startswith("note:")
