"""Writes docs/operators.md from the table of converters and a run of every OpInfo sample.

python tests/python/write_operator_page.py
"""

import collections
import itertools
import sys
import textwrap
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import opinfo
import torch
from ingot import _native

ENTRIES = opinfo.entries(torch.float32, "cpu")

PAGE = """\
# Operators

`python tests/python/write_operator_page.py` writes this page. An operator that is not listed here
[falls back](fallback.md).

## Against PyTorch's OpInfo database

Every float32 sample of PyTorch {version}'s `op_db`, on the CPU, compared with eager at a relative
and absolute tolerance of 1e-4. Beyond that a result passes only if its error against float64 is at
most twice eager's. The linalg, fft, special, signal, sparse and jiterator entries are left out, and
so are {random} random entries and {uncaptured} of which `torch.export` captures no sample. So is
any one sample that draws random numbers, that the export cannot capture, or whose exported program
fails in PyTorch itself.

| Entries | Count | Share |
|---|---:|---:|
{rows}

{samples} samples were compared. These entries fall back for at least one:

{fallbacks}

`pytest tests/python/test_opinfo.py` runs a seeded few. With `--full` it runs all of the above, and
four samples of each entry in each other dtype; `--device cuda` picks the GPU. On an H200, 491
float32 entries compile with no fallback and match, and 31 match through fallback; in the other
dtypes, 3,504 and 134 do. None gives a wrong value. An integer division by zero raises, although
eager on a GPU gives a number, and `mode` may pick another of equally common values.

## Converters

Each of these {count} covers its overloads and its in-place form, and a view also its `_copy` form.
A converter may refuse particular arguments, such as dropout in training mode; the report gives its
reason.

{converters}
"""


def converter_names():
    names = map(_native.library().compiler_operator, itertools.count())
    return [name.decode() for name in itertools.takewhile(bool, names)]


def paragraph(names):
    text = ", ".join(f"`{name}`" for name in names)
    return textwrap.fill(text, 110, break_long_words=False, break_on_hyphens=False)


def converter_sections(names):
    namespaces = collections.defaultdict(list)
    for name in names:
        namespace, operator = name.split(".", 1)
        is_python = namespace in ("_operator", "builtins", "math", "torch")
        namespaces["Python, on sizes" if is_python else namespace].append(
            name if is_python else operator
        )
    order = sorted(namespaces, key=str.lower)
    return "\n\n".join(f"### {title}\n\n{paragraph(namespaces[title])}" for title in order)


def run_entry(name):
    torch.set_num_threads(1)
    try:
        return opinfo.run(ENTRIES[name], torch.float32, "cpu")
    except Exception as error:
        print(f"{name}: {error}", file=sys.stderr)
        return opinfo.Outcome("failed")


def sweep():
    with ProcessPoolExecutor() as pool:
        outcomes = list(pool.map(run_entry, ENTRIES))
    kinds, samples = collections.defaultdict(list), 0
    for name, outcome in zip(ENTRIES, outcomes, strict=True):
        kinds[outcome.kind].append(name)
        samples += outcome.samples if outcome.kind != opinfo.LEFT_OUT_AS_RANDOM else 0
    return kinds, samples


def main():
    kinds, samples = sweep()
    names = converter_names()
    titles = {
        opinfo.NATIVE: "Compile with no fallback, and match",
        opinfo.FALLBACK: "Match through fallback",
        "failed": "Give a wrong value or an error",
    }
    total = sum(len(kinds[kind]) for kind in titles)
    rows = (f"| {t} | {len(kinds[k])} | {len(kinds[k]) / total:.1%} |" for k, t in titles.items())
    page = PAGE.format(
        version=torch.__version__.split("+")[0],
        random=len(kinds[opinfo.LEFT_OUT_AS_RANDOM]),
        uncaptured=len(kinds[opinfo.NOT_CAPTURED]),
        rows="\n".join(rows),
        samples=f"{samples:,}",
        fallbacks=paragraph(sorted(kinds[opinfo.FALLBACK])),
        count=len(names),
        converters=converter_sections(names),
    )
    (Path(__file__).parents[2] / "docs" / "operators.md").write_text(page)
    return bool(kinds["failed"])


if __name__ == "__main__":
    sys.exit(main())
