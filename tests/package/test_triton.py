"""A real Triton server, given a repository that was made for its backend `pytorch`, answers with PyTorch's results."""

import importlib.util
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import Tensor, nn
from tritonclient import grpc
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from checkout import python


class Pair(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.table = nn.Embedding(10, 4)

    def forward(self, scale: Tensor, ids: Tensor) -> tuple[Tensor, Tensor]:
        return (self.table(ids) * scale.unsqueeze(-1)).tanh().sum(1), ids.t().flip(0).t() > 3


class ByKey(nn.Module):
    def forward(self, data: dict[str, Tensor]) -> dict[str, Tensor]:
        return {"less": data["a"] - data["b"]}


class Words(nn.Module):
    def forward(self, words: list[str]) -> tuple[list[str], Tensor]:
        return [word + "!" for word in words], torch.tensor([len(word) for word in words])


class Total(nn.Module):
    def forward(self, x: Tensor, start: Tensor, total: Tensor) -> tuple[Tensor, Tensor]:
        total = torch.where(start > 0, x, total + x)
        return -total, total


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(1))

    def forward(self, x: Tensor) -> Tensor:
        return self.total.add_(x)


class Ragged(nn.Module):
    def forward(self, x: Tensor, offsets: Tensor, shapes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        sums = torch.cat([x.new_zeros(1), x.cumsum(0)])[offsets.long()]
        return x * 2, sums.diff().unsqueeze(1), shapes


def entries(field, *rows):
    rows = ((*row, "")[:4] for row in rows)
    return "".join(f'{field} {{ name: "{n}" data_type: TYPE_{t} dims: {d} {more} }}\n' for n, t, d, more in rows)


def pair(scale, ids, sums, flags, is_reversed=False):
    order = -1 if is_reversed else 1
    inputs = [(scale, "FP32", [1]), (ids, "INT64", [-1])][::order]
    outputs = [(sums, "FP32", [4]), (flags, "BOOL", [-1])][::order]
    return "max_batch_size: 8\n" + entries("input", *inputs) + entries("output", *outputs)


# A batch leaves only when it is full, so that what it holds does not depend on timing.
def full_batches(size):
    return f"dynamic_batching {{ preferred_batch_size: [{size}] max_queue_delay_microseconds: 600000000 }}\n"


NAMES = {
    "by_index": ("INPUT__0", "INPUT__1", "OUTPUT__0", "OUTPUT__1"),
    "by_argument": ("scale", "ids", "sums__0", "flags__1"),
    "by_order": ("first", "second", "sums", "flags"),
}
ONE = [1], "reshape { shape: [] }"
MODELS = {
    "by_index": (Pair, pair(*NAMES["by_index"], is_reversed=True) + "instance_group { count: 3 kind: KIND_CPU }"),
    "by_argument": (Pair, pair(*NAMES["by_argument"], is_reversed=True)),
    "by_order": (Pair, pair(*NAMES["by_order"]) + 'parameters { key: "NUM_THREADS" value { string_value: "1" } }'),
    "batched": (Pair, pair(*NAMES["by_index"]) + full_batches(6)),
    "mistyped": (Pair, pair(*NAMES["by_index"]).replace("TYPE_BOOL", "TYPE_INT32")),
    "misnamed": (Pair, pair("INPUT__0", "INPUT__2", "OUTPUT__0", "OUTPUT__1")),
    "by_key": (
        ByKey,
        entries("input", ("b", "FP64", [2]), ("a", "FP64", [2])) + entries("output", ("less", "FP64", [2])),
    ),
    "words": (
        Words,
        "max_batch_size: 8\n"
        + entries("input", ("words", "STRING", *ONE))
        + entries("output", ("loud", "STRING", *ONE), ("lengths", "INT64", *ONE))
        + full_batches(3),
    ),
    "total": (
        Total,
        "max_batch_size: 2\n"
        + entries("input", ("INPUT__0", "FP32", [1]))
        + entries("output", ("OUTPUT__0", "FP32", [1]))
        + """sequence_batching {
          max_sequence_idle_microseconds: 600000000
          control_input { name: "START__1" control { kind: CONTROL_SEQUENCE_START fp32_false_true: [0, 1] } }
          state { input_name: "TOTAL__2" output_name: "NEXT__1" data_type: TYPE_FP32 dims: [1]
                  initial_state { name: "zero" data_type: TYPE_FP32 dims: [1] zero_data: true } } }""",
    ),
    "counter": (
        Counter,
        entries("input", ("x", "FP32", [1]))
        + entries("output", ("total", "FP32", [1]))
        + "sequence_batching { max_sequence_idle_microseconds: 600000000 } instance_group { count: 2 kind: KIND_CPU }",
    ),
    "ragged": (
        Ragged,
        "max_batch_size: 8\n"
        + entries("input", ("x", "FP32", [-1], "allow_ragged_batch: true"))
        + entries("output", ("twice", "FP32", [-1]), ("sum", "FP32", [1]), ("shape", "INT32", [1]))
        + """batch_input { kind: BATCH_ACCUMULATED_ELEMENT_COUNT_WITH_ZERO target_name: "offsets"
                           data_type: TYPE_INT32 source_input: "x" }
             batch_input { kind: BATCH_ITEM_SHAPE target_name: "shapes" data_type: TYPE_INT32 source_input: "x" }
             batch_output { kind: BATCH_SCATTER_WITH_INPUT_SHAPE target_name: "twice" source_input: "x" }"""
        + full_batches(3),
    ),
}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    repository, port = tmp_path_factory.mktemp("repository"), free_port()
    for name, (module, config) in MODELS.items():
        (repository / name / "1").mkdir(parents=True)
        torch.jit.script(module()).save(repository / name / "1/model.pt")
        (repository / name / "config.pbtxt").write_text(f'platform: "pytorch_libtorch"\n{config}')
    server = Path(importlib.util.find_spec("pytriton").origin).parent / "tritonserver/bin/tritonserver"
    backends = python("-m", "relight", "config", "--triton-backends").strip()
    words = [server, "--model-repository", repository, "--backend-directory", backends, "--exit-on-error=false"]
    words += ["--grpc-address=127.0.0.1", f"--grpc-port={port}", "--allow-http=false", "--allow-metrics=false"]
    with (
        subprocess.Popen(words, stdout=sys.stderr) as process,
        grpc.InferenceServerClient(f"127.0.0.1:{port}") as connection,
    ):
        try:
            while not is_listening(port):
                assert process.poll() is None
                time.sleep(0.1)
            yield connection
        finally:
            process.terminate()
    assert process.returncode == 0


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def infer(client, model, inputs, **options):
    given = [grpc.InferInput(name, x.shape, np_to_triton_dtype(x.dtype)) for name, x in inputs.items()]
    for each, x in zip(given, inputs.values(), strict=True):
        each.set_data_from_numpy(x)
    result = client.infer(model, given, **options)
    return {output.name: result.as_numpy(output.name) for output in result.get_response().outputs}


def at_once(client, model, requests):
    with ThreadPoolExecutor(len(requests)) as pool:
        return [pool.submit(infer, client, model, inputs) for inputs in requests]


def pair_request(rows, length=5, names=NAMES["by_index"]):
    random = np.random.default_rng(rows)
    return {names[0]: random.random((rows, 1), np.float32), names[1]: random.integers(10, size=(rows, length))}


def check_pair(outputs, request, names=NAMES["by_index"]):
    with torch.no_grad():
        expected = Pair()(*map(torch.from_numpy, request.values()))
    for name, tensor in zip(names[2:], expected, strict=True):
        np.testing.assert_allclose(outputs[name], tensor.numpy(), atol=1e-5, strict=True)


@pytest.mark.parametrize("model", NAMES)
def test_each_naming_convention_finds_the_arguments_and_results(client, model):
    requests = [pair_request(rows, rows + 2, NAMES[model]) for rows in range(1, 7)]
    for request, outputs in zip(requests, at_once(client, model, requests), strict=True):
        check_pair(outputs.result(), request, NAMES[model])


def test_a_request_gets_only_the_outputs_that_it_names(client):
    outputs = infer(client, "by_index", pair_request(2), outputs=[grpc.InferRequestedOutput("OUTPUT__1")])
    assert list(outputs) == ["OUTPUT__1"]


def test_dicts_go_by_their_keys(client):
    outputs = infer(client, "by_key", {"a": np.float64([5, 7]), "b": np.float64([1, 2])})
    np.testing.assert_equal(outputs, {"less": [4, 5]})


def test_a_dynamic_batch_is_one_call_and_a_bad_request_fails_alone(client):
    requests = [pair_request(rows) for rows in (1, 2, 3)]
    for request, outputs in zip(requests, at_once(client, "batched", requests), strict=True):
        check_pair(outputs.result(), request)
    requests[1]["INPUT__1"][0, 0] = 99
    first, second, third = at_once(client, "batched", requests)
    check_pair(first.result(), requests[0])
    check_pair(third.result(), requests[2])
    with pytest.raises(InferenceServerException, match="index out of range"):
        second.result()
    batches = client.get_inference_statistics("batched").model_stats[0].batch_stats
    assert {batch.batch_size: batch.compute_infer.count for batch in batches}[6] == 1


def test_each_request_of_a_batch_gets_its_own_strings(client):
    requests = [{"words": np.array(words, object)} for words in ([[b"a\0b"], [b""]], [[b"three"]])]
    first, second = (outputs.result() for outputs in at_once(client, "words", requests))
    np.testing.assert_equal(first, {"loud": np.array([[b"a\0b!"], [b"!"]], object), "lengths": [[3], [0]]})
    np.testing.assert_equal(second, {"loud": np.array([[b"three!"]], object), "lengths": [[5]]})


def test_a_ragged_batch_is_joined_described_and_split(client):
    rows = [np.arange(length, dtype=np.float32)[None] for length in (4, 1, 7)]
    for x, outputs in zip(rows, at_once(client, "ragged", [{"x": x} for x in rows]), strict=True):
        np.testing.assert_equal(outputs.result(), {"twice": 2 * x, "sum": [[x.sum()]], "shape": [[x.size]]})


@pytest.mark.parametrize(
    ("model", "names", "shape", "sign"),
    [("total", ("INPUT__0", "OUTPUT__0"), (1, 1), -1), ("counter", ("x", "total"), (1,), 1)],
)
def test_sequences_keep_their_states_apart(client, model, names, shape, sign):
    for step in range(3):
        for sequence in (1, 10):
            place = {"sequence_id": sequence, "sequence_start": step == 0, "sequence_end": step == 2}
            outputs = infer(client, model, {names[0]: np.full(shape, sequence, np.float32)}, **place)
            assert outputs[names[1]].item() == sign * sequence * (step + 1)


def test_a_configuration_that_does_not_fit_is_explained(client):
    with pytest.raises(
        InferenceServerException, match=r"'OUTPUT__1': it is configured as TYPE_INT32, but .* TYPE_BOOL"
    ):
        infer(client, "mistyped", pair_request(1))
    reasons = {model.name: model.reason for model in client.get_model_repository_index().models if model.reason}
    assert list(reasons) == ["misnamed"]
    assert "forward has no argument for the input 'INPUT__2'" in reasons["misnamed"]
