#!/usr/bin/env python3
"""Runs clang-tidy on each source file that has changed since it last passed.

A pass leaves a stamp in the user's cache folder, named by the contents of the file and of the
project's headers that it includes, so one checkout's passes count for every other.
"""

from __future__ import annotations

import argparse
import functools
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
STAMPS = CACHE / "ingot-build" / "tidy"
# Release 22 skips system headers, which makes it four times as fast as 14.
TIDY = shutil.which("clang-tidy-22") or "clang-tidy"
INCLUDE = re.compile(rb'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)

Command = dict[str, str]


def example_command(source: Path) -> Command:
    """The examples are built outside the tree, so the build has no command for them."""
    compiler = "c++ -std=c++17" if source.suffix == ".cpp" else "cc"
    flags = f"-I'{ROOT}/include' -isystem /usr/include/stb"
    return {
        "directory": str(ROOT),
        "file": str(source),
        "command": f"{compiler} {flags} '{source}'",
    }


def read_commands(build: Path) -> dict[Path, Command]:
    """One command for each file: of those built for several instruction sets, the last."""
    commands = json.loads((build / "compile_commands.json").read_text())
    found = {Path(command["file"]).resolve(): command for command in commands}
    for source in sorted((ROOT / "examples").rglob("*.c*")):
        if source.suffix in (".c", ".cpp") and "CMakeFiles" not in source.parts:
            found[source] = example_command(source)
    return {file: command for file, command in found.items() if "_deps" not in file.parts}


@functools.cache
def direct_includes(file: Path, build: Path) -> list[Path]:
    roots = ["src", "include", "tests/cpp", "integrations/libtorch/include"]
    folders = [file.parent, *(ROOT / root for root in roots), build / "generated"]
    names = [name.decode() for name in INCLUDE.findall(file.read_bytes())]
    return [(f / name).resolve() for name in names for f in folders if (f / name).is_file()]


def stamp_of(source: Path, command: Command, build: Path, settings: bytes) -> Path:
    files = [source]
    for file in files:
        files.extend(new for new in dict.fromkeys(direct_includes(file, build)) if new not in files)
    digest = hashlib.sha256(settings)
    digest.update(" ".join(re.findall(r"\s-D\w+", command["command"])).encode())
    for file in files:
        digest.update(hashlib.sha256(file.read_bytes()).digest())
    return STAMPS / digest.hexdigest()


def check(source: Path, stamp: Path, database: str) -> bool:
    command = [TIDY, "-p", database, "--quiet", f"--config-file={ROOT}/.clang-tidy"]
    if "integrations/libtorch" in source.as_posix():  # its unity file is in the build folder
        # It mistakes an unused declaration of Tensor in libtorch's headers for one of ours.
        command.append("--checks=-bugprone-forward-declaration-namespace")
    result = subprocess.run([*command, str(source)], capture_output=True, text=True)
    if result.returncode == 0:
        stamp.touch()
    else:
        print(f"{source}:\n{result.stdout or result.stderr}", flush=True)
    return result.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, help="files or folders; default: all")
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--jobs", "-j", type=int, default=len(os.sched_getaffinity(0)))
    arguments = parser.parse_args()

    build = arguments.build.resolve()
    wanted = [path.resolve() for path in arguments.paths]
    commands = {
        source: command
        for source, command in read_commands(build).items()
        if not wanted or any(source.is_relative_to(path) for path in wanted)
    }
    version = subprocess.check_output([TIDY, "--version"]).strip().splitlines()[0]
    settings = version + (ROOT / ".clang-tidy").read_bytes()
    stamps = {file: stamp_of(file, command, build, settings) for file, command in commands.items()}
    changed = [source for source, stamp in stamps.items() if not stamp.exists()]
    print(f"clang-tidy: {len(changed)} of {len(commands)} files have changed", flush=True)

    STAMPS.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as database, ThreadPoolExecutor(arguments.jobs) as pool:
        Path(database, "compile_commands.json").write_text(json.dumps(list(commands.values())))
        results = list(pool.map(lambda source: check(source, stamps[source], database), changed))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
