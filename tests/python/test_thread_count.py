"""How many threads a model takes by default."""

import os
import shlex
import subprocess
import sys

import ingot
import pytest
import torch
from torch import nn

COUNT_WORKERS = """
import os, ingot, numpy
before = len(os.listdir("/proc/self/task"))
model = ingot.load("m.ingot")
model(numpy.ones((256, 256), numpy.float32))
print(len(os.listdir("/proc/self/task")) - before)
"""


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
def test_a_control_groups_quota_limits_the_threads(tmp_path):
    """The quota is a mock, in a mount namespace of the test's own."""
    in_own_mounts = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    mock = f"mount --bind {shlex.quote(str(tmp_path))} /sys/fs/cgroup"
    if subprocess.run([*in_own_mounts, mock], capture_output=True).returncode != 0:
        pytest.skip("needs mounts of its own")
    ingot.compile(nn.Linear(256, 256), (torch.ones(256, 256),)).save(tmp_path / "m.ingot")
    (tmp_path / "count.py").write_text(COUNT_WORKERS)
    (tmp_path / "cpu").mkdir()
    for cores in 1, 2:
        (tmp_path / "cpu.max").write_text(f"{cores}000 1000")
        (tmp_path / "cpu/cpu.cfs_quota_us").write_text(f"{cores}000")
        (tmp_path / "cpu/cpu.cfs_period_us").write_text("1000")
        command = [*in_own_mounts, f"{mock} && {shlex.quote(sys.executable)} count.py"]
        assert int(subprocess.check_output(command, cwd=tmp_path)) == cores - 1
