"""The examples for Ray, on a cluster of this machine alone."""

import importlib.util
import io
import os
import signal
import tempfile
from http.client import HTTPConnection
from pathlib import Path

import ingot
import numpy as np
import pytest
import torch
from helpers import dynamic, error
from PIL import Image
from serving import LOOPBACK, PATIENCE, free_port, traffic
from torch import nn

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("ray"), reason="needs Ray")
EXAMPLES = Path(__file__).parents[2] / "examples/serving"


def start_ray(ray, folder, attempts=3):
    """Ray gives its processes a fixed time to start, which a busy machine can miss."""
    sizes = {"num_cpus": 3, "num_gpus": 0, "object_store_memory": 100 << 20}
    try:
        ray.init("local", include_dashboard=False, log_to_driver=False, _temp_dir=folder, **sizes)
    except Exception as failure:
        if attempts == 1 or "timed out during startup" not in str(failure):
            raise
        ray.shutdown()
        start_ray(ray, folder, attempts - 1)


@pytest.fixture(scope="module")
def cluster():
    # Not under tmp_path, which is too long for the names of Ray's sockets.
    with tempfile.TemporaryDirectory() as home, pytest.MonkeyPatch.context() as patch:
        # Without this file Ray asks each cloud's metadata service, even with usage statistics off.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        patch.setenv("HOME", home)
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # so, loopback only
        patch.setenv("RAY_enable_worker_prestart", "0")
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # a dozen processes import Ray
        patch.setenv("PYTHONPATH", str(EXAMPLES), prepend=os.pathsep)
        patch.syspath_prepend(EXAMPLES)
        import ray

        start_ray(ray, home)
        try:
            yield
        finally:
            ray.shutdown()


@pytest.fixture(scope="module")
def classifier():
    torch.manual_seed(0)
    module = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Flatten(), nn.Linear(8 * 14 * 10, 5))
    batches = dynamic((1, 3, 16, 12), (4, 3, 16, 12), (8, 3, 16, 12))
    return module.requires_grad_(False), ingot.compile(module, (batches,), threads=1)


def test_ray_data_classifies_a_folder(cluster, classifier, tmp_path):
    import ray_data

    module, model = classifier
    pixels = np.random.default_rng(0).integers(256, size=(11, 16, 12, 3), dtype=np.uint8)
    for index, image in enumerate(pixels):
        Image.fromarray(image).save(tmp_path / f"{index:02}.png")
    rows = sorted(ray_data.classify(model, str(tmp_path)).take_all(), key=lambda row: row["path"])
    x = torch.from_numpy((pixels / 255 - ray_data.MEAN) / ray_data.STD).float()
    scores, labels = module(x.permute(0, 3, 1, 2)).max(1)
    assert [row["label"] for row in rows] == labels.tolist()
    assert error(torch.tensor([row["score"] for row in rows]), scores) < 1e-5


def post(port, array):
    np.save(body := io.BytesIO(), array)
    connection = HTTPConnection(LOOPBACK, port, timeout=PATIENCE)
    try:
        connection.request("POST", "/", body.getvalue())
        response = connection.getresponse()
        return response.status, response.getheader("x-process"), response.read()
    finally:
        connection.close()


def test_ray_serve_outlives_a_replica(cluster, classifier):
    import ray_serve
    from ray import serve

    (module, model), port, x = classifier, free_port(), torch.randn(2, 3, 16, 12)
    answered_by, lost = [], []

    def request():
        status, process, body = post(port, x.numpy())
        if status != 200:
            return lost.append(status)
        assert error(np.load(io.BytesIO(body)), module(x)) < 1e-5
        return answered_by.append(int(process))

    ray_serve.start(model, port)
    try:
        status, _, message = post(port, x.numpy()[:, :2])
        assert (status, b"expected float32" in message) == (400, True)
        with traffic(request, clients := 3) as wait:
            wait(lambda: len(set(answered_by)) == 2)
            assert not lost
            os.kill(answered_by[-1], signal.SIGKILL)
            wait(lambda: len(set(answered_by)) == 3)
    finally:
        serve.shutdown()
    print(f"{len(answered_by)} requests were answered, and {len(lost)} lost")
    assert len(lost) <= clients  # only those that the replica held
    assert set(lost) <= {500}
