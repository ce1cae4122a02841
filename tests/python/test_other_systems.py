"""The runtime on other processors, under QEMU, and its builds for systems that cannot run here."""

import importlib.util
import os
import re
import shutil
import zipfile
from pathlib import Path

import ingot
import pytest
import torch
from builds import (
    ROOT,
    VARIABLES,
    build,
    classify,
    install,
    mobilenet_v3,
    needs,
    run,
    save,
    selecting,
)
from helpers import PROGRAM, error, run_program
from torch import nn

needs_arm64 = needs("aarch64-linux-gnu-g++", "qemu-aarch64")
WITH_DOT_PRODUCT, WITHOUT_DOT_PRODUCT = "neoverse-n1", "cortex-a53"


def on_arm64(program, processor):
    folder = build("arm64", targets=["agent", "classify"])
    return (
        "qemu-aarch64",
        "-L",
        "/usr/aarch64-linux-gnu",
        "-cpu",
        processor,
        folder / "bin" / program,
    )


@needs_arm64
@pytest.mark.parametrize("suite", ["cpu_test", "cpu_gemm_test"])
def test_arm64_passes_the_kernel_tests(suite):
    program = PROGRAM.with_name(suite)
    if not program.exists():
        pytest.skip("needs the C++ tests, which `make build` builds")
    agent = " ".join(map(str, on_arm64("agent", WITH_DOT_PRODUCT)))
    assert "[  PASSED  ]" in run(program, env=os.environ | {"INGOT_TEST_TARGET": agent})


@needs_arm64
def test_arm64_runs_mobilenet_v3(tmp_path):
    module, x = mobilenet_v3("small"), torch.randn(1, 3, 224, 224)
    torch.export.save(torch.export.export(module, (x,)), tmp_path / "m.pt2")
    run_program("compile", tmp_path / "m.pt2", "--target", "arm64")
    scores = classify(*on_arm64("classify", WITHOUT_DOT_PRODUCT), tmp_path / "m.ingot", x=x)
    assert error(scores, module(x)) < 1e-4


def small_cnn():
    return nn.Sequential(
        *(nn.Conv2d(3, 16, 3, stride=2, padding=1), nn.BatchNorm2d(16), nn.ReLU()),
        *(nn.Conv2d(16, 16, 3, padding=1, groups=16), nn.ReLU(), nn.Conv2d(16, 32, 1), nn.ReLU()),
        *(nn.MaxPool2d(2), nn.Conv2d(32, 32, 3, stride=2, padding=1), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(512, 10)),
    ).eval()


@needs_arm64
@pytest.mark.parametrize("processor", [WITH_DOT_PRODUCT, WITHOUT_DOT_PRODUCT])
def test_arm64_runs_int8_as_this_host_does(processor, tmp_path):
    module, x = small_cnn(), torch.randn(1, 3, 32, 32)
    file = save(module, x, tmp_path / "m.ingot", precision="int8", calibration=[(x,)])
    assert "integer_conv" in run_program("kernels", file).stdout
    scores = classify(*on_arm64("classify", processor), file, x=x)
    assert error(scores, ingot.load(file)(x)) < 1e-5
    assert error(scores, module(x)) < 0.05


@needs("arm-none-eabi-g++", "qemu-system-arm")
def test_a_cortex_m_runs_a_cnn_from_flash(tmp_path):
    module, x = small_cnn(), torch.randn(1, 3, 32, 32)
    file = save(module, x, tmp_path / "m.ingot")
    x.numpy().tofile(tmp_path / "x.f32")
    prefix = install(build("cortex-m", *selecting(file)), tmp_path / "prefix")
    run(
        *("cmake", "-S", ROOT / "examples/cortex-m", "-B", tmp_path, "-GNinja"),
        *("--toolchain", ROOT / "cmake/toolchains/cortex-m.cmake", f"-DCMAKE_PREFIX_PATH={prefix}"),
        *("-DCMAKE_BUILD_TYPE=MinSizeRel", f"-DMODEL={file}", f"-DINPUT={tmp_path}/x.f32"),
    )
    run("cmake", "--build", tmp_path)
    board = ("qemu-system-arm", "-M", "mps2-an386", "-nographic", "-semihosting")
    printed = run("timeout", 120, *board, "-kernel", tmp_path / "firmware", input=b"")
    scores = re.search("scores:(.*)", printed)[1].split()
    assert error(torch.tensor([[*map(float, scores)]]), module(x)) < 1e-5
    print(printed, run("arm-none-eabi-size", "-A", tmp_path / "firmware"), file.stat().st_size)


@needs("javac", "java")
def test_the_java_binding(tmp_path):
    class Total(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(1))

        def forward(self, x):
            self.total += x.sum()
            return self.total.clone(), (x > 0).nonzero()

    module, x = small_cnn(), torch.randn(1, 3, 32, 32)
    methods = {"classify": (module, (x,)), "add": (Total(), (torch.ones(4),))}
    ingot.compile(methods, metadata={"labels": "gâteau 🎂"}).save(tmp_path / "mod🎂le.ingot")
    x.numpy().tofile(tmp_path / "x.f32")
    libraries = install(build("jni"), tmp_path / "prefix") / "lib"
    printed = run(
        *("java", "-ea", "-Xcheck:jni", f"-Djava.library.path={libraries}"),
        *("-cp", libraries / "ingot.jar", ROOT / "tests/deploy/BindingTest.java", tmp_path),
        env=os.environ | {"LC_ALL": "C.UTF-8"},
    )
    assert "WARNING" not in printed
    assert error(torch.tensor([[*map(float, printed.split())]]), module(x)) < 1e-5


@needs("aarch64-linux-gnu-g++", "javac")
def test_the_aar_is_packed_with_a_stand_in_for_the_ndk(tmp_path):
    """This shows that the preset and the script work together, and nothing about Android."""
    jdk = Path(shutil.which("javac")).resolve().parents[1]
    toolchain = tmp_path / "build/cmake/android.toolchain.cmake"
    toolchain.parent.mkdir(parents=True)
    toolchain.write_text(f"include({ROOT}/cmake/toolchains/arm64.cmake)\nset(ANDROID ON)\n")
    build("arm64")  # whose objects the cache then has
    variables = {"ANDROID_NDK": str(tmp_path), "ANDROID_ABIS": "arm64-v8a", "OUTPUT": str(tmp_path)}
    run(ROOT / "scripts/aar.sh", env=VARIABLES | variables | {"JAVA_HOME": str(jdk)})

    with zipfile.ZipFile(tmp_path / "ingot.aar") as archive:
        archive.extractall(tmp_path / "aar")
    assert {"AndroidManifest.xml", "R.txt", "proguard.txt"} < {*os.listdir(tmp_path / "aar")}
    assert "ingot/Model.class" in zipfile.ZipFile(tmp_path / "aar/classes.jar").namelist()
    symbols = run("nm", "-D", "--defined-only", tmp_path / "aar/jni/arm64-v8a/libingot_jni.so")
    assert {line.split()[-1].rpartition("_")[0] for line in symbols.splitlines()} == {
        "Java_ingot_Native"
    }


@needs("clang")
def test_the_module_map_gives_the_c_interface(tmp_path):
    shutil.copytree(ROOT / "include/ingot", tmp_path / "ingot")
    shutil.copy(ROOT / "integrations/apple/module.modulemap", tmp_path)
    source = b"@import Ingot;\nvoid* used[] = {ingot_session_run, ingot_build_info};"
    flags = ("-fmodules", f"-fmodules-cache-path={tmp_path}/cache", f"-I{tmp_path}", "-Werror")
    run("clang", "-x", "objective-c", "-fsyntax-only", *flags, "-", input=source)


@pytest.mark.full
@pytest.mark.skipif(not importlib.util.find_spec("ziglang"), reason="needs `make macos-zig`")
def test_the_runtime_compiles_for_arm_macos():
    mach_o_for_arm64 = bytes.fromhex("cffaedfe0c000001")
    assert mach_o_for_arm64 in (build("macos-zig") / "lib/libingot_runtime.a").read_bytes()
