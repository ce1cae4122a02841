"""The backend for Triton Inference Server, in the real server and called by its own client."""

import contextlib
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ingot
import pytest
import torch
from helpers import Fn, dynamic, error, run_program
from serving import LOOPBACK, PATIENCE, free_port, traffic, wait_until
from torch import nn

SERVER = Path(
    os.environ.get("TRITONSERVER")
    or Path(sys.prefix, "triton/pytriton/tritonserver/bin/tritonserver")
)
pytestmark = pytest.mark.skipif(not SERVER.exists(), reason="needs `scripts/setup.sh serving`")


class Text(nn.Module):
    def __init__(self, seed):
        super().__init__()
        torch.manual_seed(seed)
        self.table, self.head = nn.Embedding(50, 32), nn.Linear(32, 3)
        self.requires_grad_(False)

    def forward(self, ids, weight):
        scores = self.head(self.table(ids).mean(1)) * weight[:, None]
        return scores, scores.argmax(1)


def text_call(rows, length=6):
    return {"ids": torch.randint(50, (rows, length)), "weight": torch.rand(rows)}


class Server:
    def __init__(self, folder):
        self.folder, self.repository, self.port = folder, folder / "models", free_port()
        self.repository.mkdir()
        self._clients = threading.local()
        flags = [f"--model-repository={self.repository}", "--model-control-mode=explicit"]
        flags += [f"--http-address={LOOPBACK}", f"--http-port={self.port}"]
        flags += ["--allow-grpc=false", "--allow-metrics=false", f"--backend-directory={folder}"]
        with (folder / "log").open("w") as log:
            self.process = subprocess.Popen([SERVER, *flags], stdout=log, stderr=log)

    @property
    def client(self):
        from tritonclient import http

        if not hasattr(self._clients, "own"):
            address = f"{LOOPBACK}:{self.port}"
            self._clients.own = http.InferenceServerClient(address, network_timeout=PATIENCE)
        return self._clients.own

    def is_ready(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        with contextlib.suppress(OSError):
            return self.client.is_server_ready()

    def deploy(self, name, model, *flags):
        model.save(path := self.folder / "next.ingot")
        notes = run_program("triton-repo", path, "-o", self.repository, "--name", name, *flags)
        self.client.load_model(name)
        return notes.stderr

    def infer(self, name, call):
        from tritonclient import http, utils

        inputs = []
        for input_name, tensor in call.items():
            array = tensor.numpy() if tensor.ndim > 1 or name != "text" else tensor.numpy()[:, None]
            given = http.InferInput(input_name, array.shape, utils.np_to_triton_dtype(array.dtype))
            inputs.append(given.set_data_from_numpy(array))
        result = self.client.infer(name, inputs)
        names = [output["name"] for output in result.get_response()["outputs"]]
        return [torch.tensor(result.as_numpy(name)) for name in sorted(names)]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("triton"))
    try:
        wait_until(server.is_ready)
        yield server
        assert server.process.poll() is None
    finally:
        server.process.kill()
        server.process.wait()


def compile_text(device="cpu"):
    ids = dynamic((1, 1), (4, 6), (8, 16), dtype=torch.int64)
    return ingot.compile(Text(0).to(device), (ids, dynamic((1,), (4,), (8,))), optimization_level=0)


def test_requests_are_batched_and_a_bad_one_fails_alone(server, device):
    from tritonclient.utils import InferenceServerException

    flags = ("--instances", 2, "--queue-delay-us", 200_000, "--replace-config")
    server.deploy("text", compile_text(device), *flags)
    config = server.client.get_model_config("text")
    assert (config["max_batch_size"], config["instance_group"][0]["count"]) == (8, 2)
    assert "libpython" not in Path(f"/proc/{server.process.pid}/maps").read_text()
    calls = [text_call(1 + index % 3, 6 + index // 18) for index in range(24)]
    calls[5]["ids"][0, 0] = 50

    def ask(call):
        try:
            return server.infer("text", call)
        except InferenceServerException as failure:
            return failure

    with ThreadPoolExecutor(12) as pool:
        answers = list(pool.map(ask, calls))
    failure = answers.pop(5)
    assert (failure.status(), "out of range" in failure.message()) == ("400", True)
    eager = Text(0)
    for call, (scores, best) in zip(calls[:5] + calls[6:], answers, strict=True):
        assert error((scores, best[:, 0]), eager(**call)) < 1e-5
    counts = server.client.get_inference_statistics("text")["model_stats"][0]
    assert counts["execution_count"] < counts["inference_stats"]["success"]["count"] == 23
    assert "16" in ask(text_call(1, 17)).message()


def test_rows_that_mix_are_not_batched(server):
    def running(x, scale):
        total = x.cumsum(0) * scale
        return total[total > 0], total.sum()

    rows = dynamic((1, 3), (4, 3), (8, 3))
    sequence = ingot.compile(Fn(lambda x: x.cumsum(0)), (rows,))
    assert "changes the results of another" in server.deploy("sequence", sequence)
    assert server.client.get_model_config("sequence")["max_batch_size"] == 0

    x, scale = torch.randn(5, 3), torch.tensor(2.0)
    server.deploy("running", ingot.compile(running, (rows, scale)))
    positive, total = server.infer("running", {"x": x, "scale": scale[None]})
    assert error((positive, total[0]), running(x, scale)) < 1e-5


def test_a_rollout_and_its_rollback_fail_no_request(server):
    from tritonclient.utils import InferenceServerException

    modules = [nn.Sequential(nn.Linear(4, 2)).requires_grad_(False) for _ in range(2)]
    model, x = ingot.compile(modules[0], (dynamic((1, 4), (2, 4), (8, 4)),)), torch.randn(2, 4)
    server.deploy("ranker", model.add_tests(modules[0], x))
    served = []

    def request():
        (answer,) = server.infer("ranker", {"input": x})
        served.append([error(answer, module(x)) < 1e-5 for module in modules].index(True))

    def wait_for(version):
        count = len(served)
        wait(lambda: served[count:][-6:] == [version] * 6)

    with traffic(request) as wait:
        wait_for(0)
        server.deploy("ranker", model.refit(modules[1]).add_tests(modules[1], x))
        wait_for(1)
        (server.repository / "ranker/2").rename(server.folder / "withdrawn")
        server.client.load_model("ranker")
        wait_for(0)
        with pytest.raises(InferenceServerException, match="test case 0"):
            server.deploy("ranker", model.add_tests(modules[0], x, replace=True))
        wait_for(0)


def test_what_cannot_be_served_is_refused(tmp_path):
    stateful = nn.BatchNorm1d(3)
    with pytest.warns(ingot.IngotWarning):
        models = {
            "keeps state": ingot.compile(stateful, (torch.randn(2, 3),)),
            "no PyTorch": ingot.compile(
                torch.sin, (torch.ones(2),), torch_executed_ops=["aten.sin"]
            ),
        }
    for reason, model in models.items():
        model.save(tmp_path / "m.ingot")
        refusal = run_program("triton-repo", tmp_path / "m.ingot", "-o", tmp_path / "out", status=1)
        assert reason in refusal.stderr
    assert not (tmp_path / "out").exists()


def write_repository(folder, function, *flags, status=0, **options):
    rows = dynamic((1, 3), (4, 3), (8, 3))
    ingot.compile(Fn(function), (rows,), **options).save(folder / "m.ingot")
    finished = run_program("triton-repo", "m.ingot", *flags, cwd=folder, status=status)
    return finished.stderr, (folder / "models/m/config.pbtxt").read_text()


@pytest.mark.parametrize(
    ("function", "options", "reason"),
    [
        (lambda x: x + torch.arange(x.shape[0])[:, None], {}, "in a batch than alone"),
        (lambda x: x.argmax(1), {}, "all integers"),
        (torch.exp, {"targets": ["sm_80"], "optimization_level": 0}, "does not run here"),
    ],
)
def test_batching_that_is_in_doubt_must_be_asked_for(function, options, reason, tmp_path):
    if options and (torch.cuda.is_available() or not ingot.build_info()["cuda"]):
        pytest.skip("needs the NVIDIA back end, and no GPU")
    notes, config = write_repository(tmp_path, function, **options)
    assert reason in notes and "max_batch_size: 0" in config
    flags = ("--max-batch-size", 4, "--replace-config")
    assert "max_batch_size: 4" in write_repository(tmp_path, function, *flags, **options)[1]


def test_a_kept_config_must_not_batch_rows_that_mix(tmp_path):
    assert "max_batch_size: 8" in write_repository(tmp_path, torch.exp)[1]
    refusal, _ = write_repository(tmp_path, lambda x: x.cumsum(0), status=1)
    assert "max_batch_size of 8, where this file gets 0" in refusal
    assert not (tmp_path / "models/m/2").exists()
