"""Tests of the installed wheel beside other packages. .ci/python-package installs them all, and runs these."""

import os
from pathlib import Path

import pytest

# Ray reads these when it is imported.
os.environ |= {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On Linux too, this keeps it on the loopback interface.
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "",  # Or it reports that the statistics are off.
}

MODELS = {
    "silero": "the TorchScript archive of Silero VAD 5 or 6",
    "encoder": "a folder that holds sentence-transformers/all-MiniLM-L6-v2",
    "decoder": "a folder that holds HuggingFaceTB/SmolLM2-135M",
}


def pytest_addoption(parser):
    for name, description in MODELS.items():
        parser.addoption(f"--{name}", type=lambda text: Path(text).resolve(), metavar="PATH", help=description)


def given_model(config, name):
    return config.getoption(name) or pytest.skip(f"needs --{name}=PATH, {MODELS[name]}")


@pytest.fixture(scope="session")
def silero(pytestconfig):
    return given_model(pytestconfig, "silero")


@pytest.fixture(scope="session")
def encoder(pytestconfig):
    return given_model(pytestconfig, "encoder")


@pytest.fixture(scope="session")
def decoder(pytestconfig):
    return given_model(pytestconfig, "decoder")


@pytest.fixture(autouse=True)
def _scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
