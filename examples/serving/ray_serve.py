"""Serves a model from two replicas on Ray Serve. A request and its answer are .npy files.

python ray_serve.py model.ingot
curl --retry 3 --data-binary @x.npy http://127.0.0.1:8000/ --output y.npy

Ray itself listens on every interface, so run it on a network that you trust.

Ray replaces a replica that dies. The requests that it held fail with a status of 500, so a client
should send those again.
"""

import argparse
import asyncio
import io
import os

import ingot
import numpy as np
from ray import serve
from starlette.requests import Request
from starlette.responses import Response


@serve.deployment(num_replicas=2, health_check_period_s=2)
class Replica:
    def __init__(self, model: ingot.Model) -> None:
        self.model = model
        model.warmup()

    async def __call__(self, request: Request) -> Response:
        try:
            given = np.lib.format.read_array(io.BytesIO(await request.body()), allow_pickle=False)
            # The call releases the GIL, so the replica takes other requests meanwhile.
            result = await asyncio.to_thread(self.model, given)
        except (ValueError, ingot.IndexOutOfRangeError) as error:
            return Response(str(error), status_code=400)
        np.save(answer := io.BytesIO(), result)
        return Response(answer.getvalue(), headers={"x-process": str(os.getpid())})


def start(model: ingot.Model, port: int = 8000, blocking: bool = False) -> None:
    serve.start(http_options={"host": "127.0.0.1", "port": port})
    needs = {"num_gpus": 0 if model.device == "cpu" else 0.5}
    serve.run(Replica.options(ray_actor_options=needs).bind(model), blocking=blocking)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--port", type=int, default=8000)
    arguments = parser.parse_args()
    start(ingot.load(arguments.model, threads=1), arguments.port, blocking=True)
