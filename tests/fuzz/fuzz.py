"""Builds the fuzz targets with libFuzzer, ASan and UBSan, and runs each in turn.

What a target finds is kept under build-fuzz/findings/. To see it again, pass the file to the
target: build-fuzz/bin/fuzz_<target> FILE.
"""

import argparse
import os
import re
import subprocess
import sys
from pathlib import Path

import seeds

ROOT = Path(__file__).parents[2]
FLAGS = (
    "-O1 -gline-tables-only -fsanitize=fuzzer-no-link,address,undefined "
    "-fno-sanitize=vptr,function -fno-sanitize-recover=all"
)
# Asking for more than this must fail as it would on a small machine, and not end the run.
SANITIZER_OPTIONS = "allocator_may_return_null=1:max_allocation_size_mb=1024"


def build(folder: Path, target: str) -> None:
    if not (folder / "build.ninja").exists():
        settings = {
            "CMAKE_BUILD_TYPE": "Fuzz",
            "CMAKE_C_COMPILER": "clang",
            "CMAKE_CXX_COMPILER": "clang++",
            "CMAKE_CXX_FLAGS": FLAGS,
            "INGOT_CUDA": "OFF",
            "INGOT_ONLY_ISA": "avx2",
            "INGOT_PRECOMPILE": "ON",
            "INGOT_TESTS": "ON",
            "INGOT_LIBFUZZER": "ON",
        }
        options = [f"-D{name}={value}" for name, value in settings.items()]
        subprocess.run(["cmake", "-S", ROOT, "-B", folder, "-G", "Ninja", *options], check=True)
    subprocess.run(["cmake", "--build", folder, "--target", f"fuzz_{target}"], check=True)


def run(folder: Path, target: str, seconds: int) -> bool:
    corpus, findings = folder / "corpus" / target, folder / "findings" / target
    if not corpus.exists():
        seeds.write(target, corpus)
    findings.mkdir(parents=True, exist_ok=True)
    known = set(findings.iterdir())
    command = [
        folder / "bin" / f"fuzz_{target}",
        corpus,
        f"-max_total_time={seconds}",
        f"-artifact_prefix={findings}/",
        *("-fork=1", "-ignore_crashes=1", "-timeout=20", "-malloc_limit_mb=1000000000"),
    ]
    began = sum(os.times()[2:4])
    log = folder / f"{target}.log"
    with log.open("w") as output:
        environment = os.environ | {"ASAN_OPTIONS": SANITIZER_OPTIONS}
        subprocess.run(command, stdout=output, stderr=output, env=environment, check=False)
    counts = re.findall(r"^#(\d+): cov: (\d+)", log.read_text(errors="replace"), re.MULTILINE)
    if not counts:
        sys.exit(f"{target} did not run: see {log}")
    found = sorted(set(findings.iterdir()) - known)
    executions, edges = counts[-1]
    print(
        f"{target}: {executions} executions in {sum(os.times()[2:4]) - began:.0f} s of CPU, "
        f"{edges} edges, {len(found)} findings"
    )
    print("".join(f"  {path}\n" for path in found), end="", flush=True)
    return not found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=list(seeds.TARGETS))
    parser.add_argument("--seconds", type=int, default=600, help="for each target")
    parser.add_argument("--build", type=Path, default=ROOT / "build-fuzz", metavar="FOLDER")
    arguments = parser.parse_args()
    for target in arguments.targets:
        build(arguments.build, target)
    results = [run(arguments.build, target, arguments.seconds) for target in arguments.targets]
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
