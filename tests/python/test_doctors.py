"""Breaks the environment in many ways, and sees `make doctor` and `ingot doctor` name each."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import ingot
import pytest
import torch
from builds import ROOT, needs, run
from helpers import PROGRAM

pytestmark = needs("make", "c++", "flatc", "ccache")


class Machine:
    """A copy of the scripts, with a PATH and variables that a test is free to spoil."""

    def __init__(self, folder):
        self.folder, self.bin = folder, folder / "bin"
        for name in ("scripts", "make"):
            shutil.copytree(ROOT / name, folder / name)
        shutil.copy(ROOT / "Makefile", folder)
        for name in ("cmake", "include", "src"):
            (folder / name).mkdir()
        self.bin.mkdir()
        for entry in ("/usr/bin", "/bin", *os.environ["PATH"].split(":")):
            for program in Path(entry).glob("*"):
                if not os.path.lexists(self.bin / program.name):
                    (self.bin / program.name).symlink_to(program)
        self.fake("python3", f'exec {sys.executable} "$@"')
        # No test may install anything.
        for installer in ("apt-get", "micromamba"):
            self.fake(installer, f'echo {installer} "$@" >>{folder}/installed')
        self.remove("sudo", "mamba", "conda", "nvidia-smi")
        self.variables = {"PATH": str(self.bin), "HOME": str(folder)}

    def remove(self, *names):
        for name in names:
            (self.bin / name).unlink(missing_ok=True)

    def fake(self, name, script):
        self.remove(name)
        self.write(f"bin/{name}", f"#!/bin/sh\n{script}\n").chmod(0o755)

    def write(self, name, text=""):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)
        return self.folder / name

    def set(self, **variables):
        self.variables |= {name: str(value) for name, value in variables.items()}

    def hide_headers(self, name):
        headers = self.folder / "sysroot/usr/include"
        headers.mkdir(parents=True)
        for entry in Path("/usr/include").iterdir():
            if entry.name != name:
                (headers / entry.name).symlink_to(entry)
        for libraries in ("lib", "lib64", "usr/lib"):
            (self.folder / "sysroot" / libraries).symlink_to(f"/{libraries}")
        self.set(CXXFLAGS=f"--sysroot={self.folder}/sysroot")

    def fake_ndk(self, release):
        self.write("ndk/build/cmake/android.toolchain.cmake")
        self.write("ndk/source.properties", f"Pkg.Desc = Android NDK\nPkg.Revision = {release}\n")
        self.set(ANDROID_NDK=self.folder / "ndk")

    def fake_package(self, name, source):
        self.write(f"packages/{name}.py", source)
        self.set(PYTHONPATH=f"{self.folder}/packages:{self.variables.get('PYTHONPATH', '')}")

    def fake_driver(self, version):
        source = f"int cuDriverGetVersion(int* version) {{ *version = {version}; return 0; }}"
        run("cc", "-shared", "-xc", "-", "-o", self.folder / "libcuda.so.1", input=source.encode())
        self.set(LD_LIBRARY_PATH=self.folder)

    def call(self, *words):
        return subprocess.run(
            words, cwd=self.folder, env=self.variables, capture_output=True, text=True, input=""
        )

    def files(self):
        return {path: path.lstat().st_mtime_ns for path in self.folder.rglob("*")}


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


def expect(finished, finding, fix):
    assert re.search(rf"^{finding}.*\n +fix: .*{fix}", finished.stdout, re.M), finished.stdout
    assert (finished.returncode != 0) == finding.startswith("problem"), finished.stdout


# What breaks it, what the doctor says, and what the fix holds.
BUILD_FAULTS = {
    "no compiler": (lambda m: m.remove("c++"), r"problem  c\+\+ is missing", r"g(\+\+|xx)"),
    "old compiler": (
        lambda m: m.fake("c++", 'exec g++ -w -U__GNUC__ -D__GNUC__=9 "$@"'),
        "problem  the compiler c.. is GCC 9",
        r"g\+\+-12|gxx=12",
    ),
    "bad flags": (lambda m: m.set(LDFLAGS="-labsent"), "problem  .*LDFLAGS.*absent", "unset"),
    "no CMake": (lambda m: m.remove("cmake"), "problem  cmake is missing", "cmake"),
    "old CMake": (
        lambda m: m.fake("cmake", "echo cmake version 3.16.3"),
        "problem  CMake is 3.16.3",
        "make setup",
    ),
    "no Ninja": (lambda m: m.remove("ninja"), "problem  ninja is missing", "ninja"),
    "no Highway": (lambda m: m.hide_headers("hwy"), "problem  hwy/highway.h is missing", "libhwy"),
    "another flatc": (
        lambda m: m.fake("flatc", "echo flatc version 1.12.0"),
        "problem  flatc is 1.12.0 but",
        "remove",
    ),
    "no Python": (lambda m: m.remove("python3"), "problem  python3 is missing", "python"),
    "old Python": (
        lambda m: m.fake("python3", "echo Python 3.8.10"),
        "problem  Python is 3.8.10",
        "python=3.12",
    ),
    "stale environment": (
        lambda m: m.write(".venv/pyvenv.cfg"),
        "problem  .*has lost its interpreter",
        "rm -r",
    ),
    "moved checkout": (
        lambda m: m.write("build/CMakeCache.txt", "CMAKE_HOME_DIRECTORY:INTERNAL=/old\n"),
        "problem  .*was configured for a checkout at /old",
        "rm -r",
    ),
    "blocked ccache": (
        lambda m: m.set(CCACHE_DIR=m.write("file") / "cache"),
        "problem  ccache cannot write",
        "CCACHE_DIR",
    ),
    "no ccache": (lambda m: m.remove("ccache"), "note     ccache is missing", "ccache"),
    "wrong CUDA_HOME": (lambda m: m.set(CUDA_HOME=m.folder), "note     CUDA_HOME is", "unset"),
    "silent driver": (lambda m: m.fake("nvidia-smi", "exit 9"), "note     .*not answer", "reboot"),
    "no Arm64 compiler": (
        lambda m: m.remove("aarch64-linux-gnu-g++"),
        "note     aarch64-linux-gnu-g.. is missing",
        "apt-get install g..-aarch64-linux-gnu",
    ),
    "wrong NDK": (lambda m: m.set(ANDROID_NDK=m.folder), "note     .*is not an NDK", "export"),
    "old NDK": (lambda m: m.fake_ndk("21.4.7075529"), "note     the NDK is older", "sdkmanager"),
}


@pytest.mark.parametrize("fault", BUILD_FAULTS)
def test_make_doctor_names(fault, machine):
    spoil, finding, fix = BUILD_FAULTS[fault]
    spoil(machine)
    expect(machine.call("make", "doctor"), finding, fix)


def test_make_doctor_passes_a_sound_machine_and_changes_nothing(machine):
    before = machine.files()
    finished = machine.call("make", "doctor")
    assert (finished.returncode, finished.stderr) == (0, ""), finished.stdout
    assert machine.files() == before


def test_set_up_installs_only_what_is_missing(machine):
    machine.fake("id", "echo 0")
    before = machine.files()
    assert machine.call("scripts/setup.sh", "build", "ccache").stdout == ""
    assert machine.files() == before

    machine.remove("ninja")
    assert "ninja-build" in machine.call("scripts/setup.sh", "build").stdout
    assert (machine.folder / "installed").read_text().endswith("recommends ninja-build\n")


def test_without_root_set_up_uses_conda_forge_or_says_what_to_install(machine):
    machine.fake("id", "echo 1000")
    machine.remove("ninja")
    assert machine.call("scripts/setup.sh", "build").returncode == 0
    assert re.fullmatch(
        r"micromamba create .*/\.tools .*-c conda-forge ninja\n",
        (machine.folder / "installed").read_text(),
    )

    machine.remove("micromamba")
    stopped = machine.call("scripts/setup.sh", "build")
    assert stopped.returncode == 1
    assert "apt-get install ninja-build" in stopped.stderr


@pytest.mark.parametrize("variable", ["VIRTUAL_ENV", "CONDA_PREFIX"])
def test_set_up_puts_a_newer_cmake_in_the_active_environment(variable, machine):
    machine.fake("cmake", "echo cmake version 3.16.3")
    script = f'#!/bin/sh\necho "$@" >>{machine.folder}/installed\n'
    machine.write("active/bin/python", script).chmod(0o755)
    machine.set(**{variable: machine.folder / "active"})
    assert machine.call("make", "setup-build").returncode == 0
    assert "pip install --quiet cmake>=3.25" in (machine.folder / "installed").read_text()
    assert not (machine.folder / ".venv").exists()


def test_help_lists_the_routes_and_metal_is_refused(machine):
    listed = machine.call("make", "help").stdout
    for route in ("install", "wheel", "whisper-cpu", "runtime", "arm64", "cortex-m", "android"):
        assert re.search(rf"make .*\b{route}\b", listed)
    refused = machine.call("make", "whisper-metal")
    assert refused.returncode != 0
    assert "make whisper-cpu" in refused.stderr


HOST_FAULTS = {
    "unknown instruction set": (
        lambda m: m.set(INGOT_CPU_ISA="mmx"),
        "problem  INGOT_CPU_ISA should be",
        "unset INGOT_CPU_ISA",
    ),
    "capped instruction set": (
        lambda m: m.set(INGOT_CPU_ISA="portable"),
        "note     INGOT_CPU_ISA allows nothing beyond portable",
        "unset",
    ),
    "old driver": (lambda m: m.fake_driver(11040), "problem  .*supports CUDA 11.4", "update"),
    "blocked cache": (
        lambda m: m.set(XDG_CACHE_HOME=m.write("file")),
        "problem  the caches cannot be written",
        "XDG_CACHE_HOME",
    ),
    "no Python": (lambda m: m.set(INGOT_PYTHON="absent"), "note     cannot run 'absent'", "export"),
    "no PyTorch": (
        lambda m: m.fake_package("torch", "raise ModuleNotFoundError(\"No module named 'torch'\")"),
        "note     .* has no PyTorch",
        "pip install torch",
    ),
    "broken PyTorch": (
        lambda m: m.fake_package("torch", "raise OSError('undefined symbol')"),
        "problem  .*undefined symbol",
        "reinstall torch",
    ),
    "old PyTorch": (
        lambda m: m.fake_package("torch", "__version__ = '2.1.0'"),
        "problem  .*PyTorch is 2.1.0",
        "upgrade",
    ),
    "lost library": (
        lambda m: m.set(INGOT_LIBRARY="/absent.so"),
        "problem  .*cannot load Ingot's library",
        "unset INGOT_LIBRARY",
    ),
}


@pytest.fixture
def host(machine):
    kept = ("PYTHONPATH", "INGOT_LIBRARY", "LD_LIBRARY_PATH", "CUDA_HOME")
    machine.set(INGOT_PYTHON=sys.executable, **{k: os.environ[k] for k in kept if k in os.environ})
    return machine


@pytest.mark.parametrize("fault", HOST_FAULTS)
def test_ingot_doctor_names(fault, host):
    if fault == "old driver" and not ingot.build_info()["cuda"]:
        pytest.skip("needs the NVIDIA back end")
    host.fake_package("torch", "__version__ = '2.99.0'")  # which is quicker to import
    spoil, finding, fix = HOST_FAULTS[fault]
    spoil(host)
    expect(host.call(PROGRAM, "doctor"), finding, fix)


def test_ingot_doctor_describes_a_sound_host(host, device):
    host.write(".cache/ingot/timings/some.entry", "x" * 1500)
    finished = host.call(PROGRAM, "doctor")
    assert finished.returncode == 0, finished.stdout
    facts = ["CPU kernels: ", f"PyTorch {torch.__version__}", "/.cache/ingot: timings 1.5 kB"]
    if device == "cuda":
        facts += [torch.cuda.get_device_name(0), "libcuda.so", "libnvrtc.so"]
    assert [fact for fact in facts if fact not in finished.stdout] == []


def test_the_skill_is_the_page():
    page, skill = ROOT / "docs/building.md", ROOT / "skills/building/SKILL.md"
    assert page.samefile(skill)
    front_matter = re.match(r"---\nname: building\ndescription: (.+)\n---\n", skill.read_text())
    assert len(front_matter[1]) <= 1024
