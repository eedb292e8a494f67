"""Running the command in tests."""

import json
import subprocess
import sys
from pathlib import Path

from archives import archive
from models import floats

X = floats(2, 4)


def use(module, **options):
    Path("model.pt").write_bytes(archive(module, **options))


def command(line, *words, status=0):
    """The standard output of a command that must succeed, or the standard error of one that must fail."""
    done = subprocess.run([sys.executable, "-m", "relight", *line.split(), *words], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done.stderr if status else done.stdout


def report(line):
    return json.loads(command(line, "--json"))


def log_of(line):
    """The standard error of a command that must succeed."""
    done = subprocess.run([sys.executable, "-m", "relight", *line.split()], capture_output=True, text=True, check=True)
    return done.stderr
