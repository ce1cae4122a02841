"""The examples for Ray, on a cluster of this machine alone."""

import importlib.util
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import ingot
import numpy as np
import pytest
import torch
from helpers import dynamic, error
from PIL import Image
from serving import PATIENCE
from torch import nn
from torchvision.transforms.functional import normalize

# Ray Serve's replicas listen on every interface, so the cluster gets a network with only loopback.
# Its processes all end with their namespace.
APART = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # makes loopback the node's address
    "RAY_enable_worker_prestart": "0",
    "RAY_SERVE_PROXY_READY_CHECK_TIMEOUT_S": str(PATIENCE),
    "RAY_SERVE_PROXY_HEALTH_CHECK_TIMEOUT_S": str(PATIENCE),
    "RAY_SERVE_QUEUE_LENGTH_RESPONSE_DEADLINE_S": "10",
    "RAY_SERVE_MAX_QUEUE_LENGTH_RESPONSE_DEADLINE_S": "10",
    "RAY_SERVE_CONTROL_LOOP_INTERVAL_S": "0.3",
    "PYTHONDONTWRITEBYTECODE": "",  # a dozen processes import Ray
}


def run_cluster(folder):
    examples = str(Path(__file__).parents[2] / "examples/serving")
    paths = os.pathsep.join(filter(None, [examples, os.environ.get("PYTHONPATH")]))
    # Not under `folder`, whose path is too long for the names of Ray's sockets.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        # Without this file Ray asks each cloud's metadata service, even with usage statistics off.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        command = [*APART, sys.executable, Path(__file__).with_name("ray_cluster.py")]
        environment = os.environ | SETTINGS | {"HOME": home, "PYTHONPATH": paths}
        subprocess.run(command, cwd=folder, env=environment, check=True, timeout=5 * PATIENCE)
    return json.loads((folder / "outcome.json").read_text())


# One test, so that parallel workers do not each start a cluster.
@pytest.mark.skipif(not importlib.util.find_spec("ray"), reason="needs Ray")
def test_ray_classifies_a_folder_and_outlives_a_replica(tmp_path):
    if subprocess.run([*APART, "true"], capture_output=True).returncode != 0:
        pytest.skip("needs to make a network namespace")
    module = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Flatten(), nn.Linear(8 * 14 * 10, 5))
    batches = dynamic((1, 3, 16, 12), (4, 3, 16, 12), (8, 3, 16, 12))
    ingot.compile(module, (batches,), threads=1).save(tmp_path / "model.ingot")
    np.save(tmp_path / "x.npy", x := torch.randn(2, 3, 16, 12))
    pixels = torch.randint(256, (11, 16, 12, 3), dtype=torch.uint8)
    (tmp_path / "images").mkdir()
    for index, image in enumerate(pixels.numpy()):
        Image.fromarray(image).save(tmp_path / f"images/{index:02}.png")

    outcome = run_cluster(tmp_path)

    images = normalize(
        pixels.permute(0, 3, 1, 2) / 255, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
    )
    scores, labels = module(images).max(1)
    assert [label for _, label, _ in outcome["labelled"]] == labels.tolist()
    assert error(torch.tensor([score for *_, score in outcome["labelled"]]), scores) < 1e-5

    print(f"{outcome['answered']} requests were answered, and {outcome['lost']} lost")
    (answer,) = outcome["answers"]
    assert error(torch.tensor(answer), module(x)) < 1e-5
    assert outcome["refusal"][0] == 400
    assert "expected float32" in outcome["refusal"][1]
    assert outcome["lost_before"] == 0
    assert outcome["lost"] in [[500] * count for count in range(4)]  # at most one for each client
