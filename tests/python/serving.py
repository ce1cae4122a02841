"""What the tests of servers share."""

import contextlib
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

LOOPBACK = "127.0.0.1"
PATIENCE = 300


def free_port():
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return probe.getsockname()[1]


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)


@contextlib.contextmanager
def traffic(request, clients=3):
    """Calls `request` over and over from each client. Gives a `wait_until` that sees failures."""
    is_done = threading.Event()

    def work():
        while not is_done.wait(0.02):
            request()

    def wait(condition):
        wait_until(lambda: condition() or any(worker.done() for worker in workers))

    with ThreadPoolExecutor(clients) as pool:
        workers = [pool.submit(work) for _ in range(clients)]
        try:
            yield wait
        finally:
            is_done.set()
            for worker in workers:
                worker.result()
