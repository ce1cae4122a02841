"""Code for a wide instruction set must be out of reach of a processor that lacks it."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest


@pytest.mark.parametrize("isa", ["avx2", "avx512"])
def test_no_function_can_be_merged_with_a_portable_copy(isa):
    build = Path(os.environ.get("INGOT_LIBRARY", "build/lib/library")).parents[1]
    objects = list(build.glob(f"src/backends/cpu/CMakeFiles/ingot_cpu_{isa}.dir/**/*.o"))
    if not objects or not shutil.which("nm"):
        pytest.skip("needs nm and an x86-64 build folder")
    listing = subprocess.check_output(["nm", "--defined-only", "--demangle", *objects], text=True)
    symbols = [line.split(" ", 2)[1:] for line in listing.splitlines() if line.count(" ") >= 2]
    own_namespaces = (f"ingot::cpu::{isa}::", "hwy::N_AVX")
    assert any(own_namespaces[0] in name for _, name in symbols)

    shared = [
        name
        for kind, name in symbols
        if (kind in "TW" and not any(namespace in name for namespace in own_namespaces))
        or name.startswith("_GLOBAL__sub_I")
    ]
    assert shared == []
