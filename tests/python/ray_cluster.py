"""Runs the examples for Ray on a cluster of its own, and writes what happened to outcome.json.

test_ray.py starts it in a network namespace, in a folder with model.ingot, x.npy and images/.
"""

import fcntl
import io
import json
import os
import signal
import socket
import struct
from http.client import HTTPConnection
from pathlib import Path

import ingot
import numpy as np
import ray
import ray_data
import ray_serve
from serving import LOOPBACK, PATIENCE, traffic

PORT = 8000


def bring_up_loopback():
    set_flags, up = 0x8914, 1
    with socket.socket() as control:
        fcntl.ioctl(control, set_flags, struct.pack("16sH22x", b"lo", up))


def start_ray(attempts=3):
    """Ray gives its processes a fixed time to start, which a busy machine can miss."""
    sizes = {"num_cpus": 3, "num_gpus": 0, "object_store_memory": 100 << 20}
    try:
        ray.init("local", include_dashboard=False, _temp_dir=os.environ["HOME"], **sizes)
    except Exception as failure:
        if attempts == 1 or "timed out during startup" not in str(failure):
            raise
        ray.shutdown()
        start_ray(attempts - 1)


def post(array):
    np.save(body := io.BytesIO(), array)
    connection = HTTPConnection(LOOPBACK, PORT, timeout=PATIENCE)
    try:
        connection.request("POST", "/", body.getvalue())
        response = connection.getresponse()
        return response.status, response.getheader("x-process"), response.read()
    finally:
        connection.close()


def kill_a_replica(model, x):
    answered_by, answers, lost = [], set(), []

    def request():
        status, process, body = post(x)
        if status == 200:
            answered_by.append(int(process))
            answers.add(json.dumps(np.load(io.BytesIO(body)).tolist()))
        else:
            lost.append(status)

    ray_serve.start(model, PORT)
    status, _, message = post(x[:, :2])
    with traffic(request, clients=3) as wait:
        wait(lambda: len(set(answered_by)) == 2)
        lost_before = len(lost)
        os.kill(answered_by[-1], signal.SIGKILL)
        wait(lambda: len(set(answered_by)) == 3)
    return {
        "refusal": [status, message.decode()],
        "answers": [*map(json.loads, answers)],
        "answered": len(answered_by),
        "lost_before": lost_before,
        "lost": lost,
    }


def main():
    bring_up_loopback()
    model = ingot.load("model.ingot")
    start_ray()
    try:
        rows = ray_data.classify(model, os.path.abspath("images")).take_all()
        labelled = sorted([row["path"], int(row["label"]), float(row["score"])] for row in rows)
        outcome = {"labelled": labelled} | kill_a_replica(model, np.load("x.npy"))
    finally:
        ray.shutdown()
    Path("outcome.json").write_text(json.dumps(outcome))


if __name__ == "__main__":
    main()
