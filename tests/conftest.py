import functools
from pathlib import Path

import numpy as np
import pytest

import relight
from archives import archive
from commands import X, use
from models import CLASSIFIER


@pytest.fixture(autouse=True, scope="session")
def _private_code_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RELIGHT_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("RELIGHT_QUICK_CODE", "0")  # Else few tests would last until their final code runs.
        yield


@pytest.fixture(params=[0, 1, 2], ids="O{}".format)
def load(request):
    """Makes an archive of a module and loads it. A test that uses this runs at each level."""
    load_at_level = functools.partial(relight.load, opt_level=request.param)
    return lambda module, **options: load_at_level(archive(module, **options))


@pytest.fixture
def scratch_folder(tmp_path, monkeypatch):
    """A test that uses this runs in a folder that holds the classifier as model.pt, and an input as x.npy."""
    monkeypatch.setenv("PYTHONPATH", str(Path(relight.__file__).parents[1]))
    monkeypatch.chdir(tmp_path)
    use(CLASSIFIER, members={"extra/config.txt": "rate=16000"})
    np.save("x.npy", X)
