"""An installed runtime, used from C by CMake and by pkg-config, after its prefix has moved."""

import ctypes
import json
import os
import re
import shlex
import subprocess

import ingot
import pytest
import torch
from builds import ROOT, build, classify, install, needs, run, save
from helpers import error
from torch import nn

pytestmark = needs("pkg-config", "objdump")


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    return install(build("runtime"), folder / "first").rename(folder / "moved")


def check_program(program, folder, *, is_shared):
    module, x = nn.Sequential(nn.Linear(5, 4), nn.GELU()).eval(), torch.randn(1, 5)
    assert error(classify(program, save(module, x, folder / "m.ingot"), x=x), module(x)) < 1e-5
    assert ("libingot_runtime.so.0" in run("objdump", "-p", program)) == is_shared


def test_cmake_targets(prefix, tmp_path):
    run("cmake", "-S", ROOT / "examples/c", "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path)
    check_program(tmp_path / "classify", tmp_path, is_shared=True)
    check_program(tmp_path / "classify_static", tmp_path, is_shared=False)


@pytest.mark.parametrize("module", ["ingot-runtime", "ingot-runtime-static"])
def test_pkg_config(prefix, module, tmp_path):
    environment = os.environ | {"PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig"}
    flags = shlex.split(run("pkg-config", "--cflags", "--libs", module, env=environment))
    program = tmp_path / "classify"
    run("cc", ROOT / "examples/c/classify.c", *flags, f"-Wl,-rpath,{prefix}/lib", "-o", program)
    check_program(program, tmp_path, is_shared=module == "ingot-runtime")


def test_the_shared_library_exports_the_c_interface_and_nothing_else(prefix):
    library = prefix / "lib/libingot_runtime.so"
    exported = {
        line.split()[-1] for line in run("nm", "-D", "--defined-only", library).splitlines()
    }
    headers = "".join((ROOT / f"include/ingot/{name}.h").read_text() for name in RUNTIME_HEADERS)
    assert exported == set(re.findall(r"INGOT_API[^;(]*?(ingot_\w+)\(", headers))
    dynamic = run("objdump", "-p", library)
    assert re.search(r"SONAME +libingot_runtime\.so\.0\n", dynamic)
    assert re.search(r"R(UN)?PATH +\$ORIGIN\n", dynamic)


RUNTIME_HEADERS = ("runtime", "trace", "build_info")


def test_build_info_reports_every_option(prefix):
    declared = re.findall(
        r"^ingot_option\(INGOT_(\w+)", (ROOT / "cmake/Options.cmake").read_text(), re.M
    )
    page = (ROOT / "docs/building.md").read_text()
    for name in declared:
        assert name.lower() in ingot.build_info()
        assert f"`INGOT_{name}`" in page
    assert ingot.build_info()["compiler"] is True

    function = ctypes.CDLL(str(prefix / "lib/libingot_runtime.so")).ingot_build_info
    function.restype = ctypes.c_char_p
    lean = json.loads(function())
    assert (lean["compiler"], lean["cuda"], lean["quantized"]) == (False, False, True)
    assert lean["version"] == ingot.__version__


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["-DINGOT_KERNELS=map"], "needs -DINGOT_COMPILER=OFF"),
        (["-DINGOT_SHARED=OFF", "-DINGOT_STATIC=OFF"], "Nothing to build"),
        (["-DINGOT_ONLY_ISA=sse2"], "should be portable, avx2 or avx512"),
        (["-DINGOT_TESTS=ON", "-DINGOT_COMPILER=OFF"], "add -DINGOT_COMPILER=ON"),
    ],
)
def test_options_that_conflict_are_refused_with_the_remedy(flags, message, tmp_path):
    command = ["cmake", "-S", ROOT, "-B", tmp_path, "-GNinja", *flags]
    finished = subprocess.run(command, capture_output=True, text=True)
    assert finished.returncode != 0
    assert message in " ".join(finished.stderr.split())
