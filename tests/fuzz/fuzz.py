"""Builds the fuzz targets with libFuzzer, ASan and UBSan, and runs each in turn.

What a target finds is kept under build-fuzz/findings/. To see it again, pass the file to the
target: build-fuzz/bin/fuzz_<target> FILE.
"""

import argparse
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import seeds

ROOT = Path(__file__).parents[2]
FLAGS = (
    "-O1 -gline-tables-only -fsanitize=fuzzer-no-link,address,undefined "
    "-fno-sanitize=vptr,function -fno-sanitize-recover=all"
)
# Asking for more than this must fail as it would on a small machine, and not end the run.
SANITIZER_OPTIONS = "allocator_may_return_null=1:max_allocation_size_mb=1024:symbolize=0"
FUZZER_FLAGS = (
    "-timeout=120",
    "-malloc_limit_mb=1000000000",
    "-print_funcs=0",
    "-print_final_stats=1",
)


def build(folder: Path, target: str) -> None:
    if not (folder / "build.ninja").exists():
        settings = {
            "CMAKE_BUILD_TYPE": "Fuzz",
            "CMAKE_C_COMPILER": "clang",
            "CMAKE_CXX_COMPILER": "clang++",
            "CMAKE_CXX_FLAGS": FLAGS,
            "INGOT_CUDA": "OFF",
            "INGOT_ONLY_ISA": "avx2",
            "INGOT_TESTS": "ON",
            "INGOT_LIBFUZZER": "ON",
        }
        options = [f"-D{name}={value}" for name, value in settings.items()]
        subprocess.run(["cmake", "-S", ROOT, "-B", folder, "-G", "Ninja", *options], check=True)
    subprocess.run(["cmake", "--build", folder, "--target", f"fuzz_{target}"], check=True)


def fuzz_until_a_finding(program: Path, arguments: list[str], log: Path) -> tuple[int, int]:
    """Gives the executions, and the edges that have been reached."""
    options = {"ASAN_OPTIONS": SANITIZER_OPTIONS, "UBSAN_OPTIONS": "symbolize=0"}
    with log.open("w") as output:
        subprocess.run([program, *arguments], stderr=output, env=os.environ | options, check=False)
    text = log.read_text(errors="replace")
    executions = re.search(r"number_of_executed_units: (\d+)", text)
    edges = re.findall(r"^#\d+\s+\w+\s+cov: (\d+)", text, re.MULTILINE)
    if executions is None or not edges:
        sys.exit(f"{program.name} did not get past its seeds: see {log}")
    return int(executions[1]), int(edges[-1])


def run(folder: Path, target: str, seconds: int) -> bool:
    corpus, findings = folder / "corpus" / target, folder / "findings" / target
    if not corpus.exists():
        seeds.write(target, corpus)
    findings.mkdir(parents=True, exist_ok=True)
    known = set(findings.iterdir())
    arguments = [str(corpus), f"-artifact_prefix={findings}/", *FUZZER_FLAGS]
    end, began = time.monotonic() + seconds, sum(os.times()[2:4])
    executions = edges = 0
    while (left := int(end - time.monotonic())) > 0:
        timed = [*arguments, f"-max_total_time={left}"]
        program, log = folder / "bin" / f"fuzz_{target}", folder / f"{target}.log"
        count, edges = fuzz_until_a_finding(program, timed, log)
        executions += count
    found = sorted(set(findings.glob("[!s]*")) - known)  # but for slow-unit-*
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
