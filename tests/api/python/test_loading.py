import io
import zipfile

import numpy as np
import pytest

import relight
from archives import Module, archive, named, saved
from models import BIAS, CLASSIFIER, assert_close, classify, floats

X = floats(2, 4)


def test_loads_from_a_path_bytes_or_a_file(tmp_path):
    path = tmp_path / "model.pt"
    path.write_bytes(archive(CLASSIFIER))
    with path.open("rb") as file:
        for source in (path, str(path), path.read_bytes(), bytearray(path.read_bytes()), file):
            assert_close(relight.load(source)(X), classify(X))


def test_reads_deflated_members_under_any_folder():
    packed = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(archive(CLASSIFIER))) as old, zipfile.ZipFile(packed, "w") as new:
        for name in old.namelist():
            new.writestr(name.replace("archive", "my model"), old.read(name), zipfile.ZIP_DEFLATED)
    assert_close(relight.load(packed.getvalue())(X), classify(X))


def test_extra_files_may_have_any_name(load):
    model = load(CLASSIFIER, members={"extra/config.txt": "rate=16000", "extra/version": b"\xff"})
    assert model.extra_files == {"config.txt": b"rate=16000", "version": b"\xff"}


def test_tensors_tagged_cuda_load_on_the_cpu(load):
    assert_close(load(CLASSIFIER, device="cuda:1")(X), classify(X))


def test_devices_in_the_code_mean_the_cpu(load):
    model = load("""
        def forward(self, x: Tensor) -> Tensor:
          ones = torch.ones([4], dtype=6, layout=None, device=torch.device("cuda:0"))
          return torch.add(torch.to(x, torch.device("cuda"), 6), ones)
        """)
    assert_close(model(X), X + 1)


def test_setstate_restores_the_attributes(load):
    methods = """
        doubled : Tensor
        def __setstate__(self, state: Dict[str, Tensor]) -> NoneType:
          self.doubled = torch.mul(state["bias"], 2)
          self.bias = state["bias"]
          return None
        def forward(self) -> Tensor:
          return torch.add(self.doubled, self.bias)
        """
    assert_close(load(Module(methods, {"bias": BIAS}))(), 3 * BIAS)


@pytest.mark.parametrize(("version", "quotients"), [(1, [3, -3]), (3, [3, -3]), (4, [3.5, -3.5]), (10, [3.5, -3.5])])
def test_integer_division_truncated_before_version_4(load, version, quotients):
    methods = """
        def forward(self, x: Tensor, y: Tensor) -> Tuple[Tensor, Tensor, Tensor, float]:
          return (torch.div(x, y), torch.div(x, 2), torch.div(x, 2.), torch.div(7, 2))
        """
    by_tensor, by_integer, by_float, of_numbers = load(methods, version=version)(np.array([7, -7]), np.array([2, 2]))
    assert by_tensor.tolist() == by_integer.tolist() == quotients
    assert by_float.tolist() == [3.5, -3.5]
    assert of_numbers == 3.5


@pytest.mark.parametrize(("version", "dtype"), [(4, np.float32), (5, np.int64)])
def test_full_gave_floats_before_version_5(load, version, dtype):
    result = load("def forward(self) -> Tensor:\n  return torch.full([2], 7)", version=version)()
    assert (result.dtype, result.tolist()) == (dtype, [7, 7])


def test_ranges_had_a_hundred_steps_in_version_7(load):
    methods = """
        def forward(self) -> List[Tensor]:
          return [torch.linspace(0, 1), torch.logspace(0, 1), torch.linspace(0, 1, 3)]
        """
    linear, logarithmic, short = load(methods, version=7)()
    assert_close(linear, np.linspace(0, 1, 100))
    assert_close(logarithmic, np.logspace(0, 1, 100))
    assert_close(short, [0, 0.5, 1])


@pytest.mark.parametrize(
    ("contents", "reason"),
    [
        pytest.param(b"", "empty", id="empty"),
        pytest.param(archive(CLASSIFIER)[:-100], "zip", id="truncated"),
        pytest.param(b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull", id="pointer"),
        pytest.param(b"<!DOCTYPE html>", "HTML", id="page"),
        pytest.param(saved({"bias": BIAS}), "torch.jit.save", id="checkpoint"),
        pytest.param(archive(CLASSIFIER, version=11), "version is 11", id="future"),
        pytest.param(archive("def forward(self) -> int:\n  return (1"), "__torch__.py", id="syntax"),
        pytest.param(archive(CLASSIFIER, members={"constants.pkl": named("math", "sqrt")}), "math.sqrt", id="global"),
    ],
)
def test_says_why_a_file_is_refused(contents, reason):
    with pytest.raises(relight.Error, match=reason) as caught:
        relight.load(contents)
    assert caught.value.status == 3


def test_names_a_missing_file(tmp_path):
    with pytest.raises(relight.Error, match=r"absent\.pt") as caught:
        relight.load(tmp_path / "absent.pt")
    assert caught.value.status == 3


@pytest.mark.parametrize("option", [{"opt_level": 3}, {"threads": -1}], ids=str)
def test_refuses_senseless_options(option):
    with pytest.raises(relight.Error) as caught:
        relight.load(archive(CLASSIFIER), **option)
    assert caught.value.status == 2


def test_refuses_a_file_that_is_open_as_text():
    with pytest.raises(relight.Error, match="binary") as caught:
        relight.load(io.StringIO("PK"))
    assert caught.value.status == 2
