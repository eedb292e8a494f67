"""What the installed wheel holds, and what it takes from the machine."""

import importlib.metadata
import re
import sys
from pathlib import Path

import relight
from checkout import DIGITS, EXAMPLES, SAMPLE, python, run

PACKAGE = Path(relight.__file__).parent
DISTRIBUTION = importlib.metadata.distribution("relight")
# Of those that every manylinux system has, the ones that Relight may use.
GLIBC = {"libc.so.6", "libdl.so.2", "libm.so.6", "libpthread.so.0", "librt.so.1"}
SYSTEM_LIBRARIES = GLIBC | {"libgcc_s.so.1", "libstdc++.so.6", "libz.so.1"}


def test_it_is_a_manylinux_wheel_that_needs_only_numpy():
    assert re.search(r"^Tag: .*-manylinux_", DISTRIBUTION.read_text("WHEEL"), re.MULTILINE)
    assert [re.match(r"\w+", requirement)[0] for requirement in DISTRIBUTION.requires] == ["numpy"]
    assert DISTRIBUTION.version == relight.__version__


def test_it_brings_every_library_that_a_system_may_lack():
    for binary in [PACKAGE / "relight", *PACKAGE.glob("*.so"), *PACKAGE.glob("*/lib/librelight*.so")]:
        found = re.findall(r"(\S+) => (\S+)", run("ldd", binary))
        foreign = {name for name, path in found if not Path(path).resolve().is_relative_to(PACKAGE.parent.resolve())}
        assert {"libc.so.6"} <= foreign <= SYSTEM_LIBRARIES, binary


def test_it_brings_their_licences():
    packages = {file.parts[2] for file in DISTRIBUTION.files if file.parts[1:2] == ("licenses",)}
    for name in ["LICENSE", "llvm", "libzip", "nanobind"]:
        assert any(package.startswith(name) for package in packages), name


def test_the_command_is_installed():
    assert "digit" in run(Path(sys.executable).with_name("relight"), "run", DIGITS, "-i", SAMPLE)


def test_a_program_for_libtorch_builds_against_it():
    example = EXAMPLES / "libtorch"
    run("cmake", "-S", example, "-B", "digits", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={relight.libtorch_prefix}")
    run("cmake", "--build", "digits")
    assert run("digits/digits", DIGITS) == "7\n"


def test_a_type_checker_sees_its_types():
    Path("user.py").write_text("import relight\nrelight.load('a.pt', threads='2')\nrelight.Tensor(1).shape.upper()\n")
    Path("mypy.ini").write_text("[mypy]\n")
    report = python("-c", "from mypy import api; print(api.run(['user.py'])[0])")
    assert re.findall(r"user.py:(\d+): error.*\[(.*)\]$", report, re.MULTILINE) == [
        ("2", "arg-type"),
        ("3", "attr-defined"),
    ]
