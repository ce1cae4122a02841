"""Reading .pt2 files: their weights, their ranges and guards, and files that are something else."""

import json
import zipfile

import ingot
import pytest
import torch
from exported import check_file, save
from helpers import assert_close, dynamic
from torch import nn

r = torch.randn


class OddWeights(nn.Module):
    def __init__(self):
        super().__init__()
        whole = r(6, 4)
        self.first, self.second = nn.Linear(4, 4), nn.Linear(4, 4)
        self.second.weight = self.first.weight
        self.register_buffer("whole", whole)
        self.register_buffer("part", whole[1:5].t(), persistent=False)
        self.plain = torch.arange(4, dtype=torch.int16)
        self.register_buffer("empty", torch.empty(0, 4))

    def forward(self, x):
        y = self.second(self.first(x)) @ self.part + self.plain.to(x.device)
        return torch.cat([y, self.empty, self.whole])


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    module, x = OddWeights(), r(2, 4)
    return save(module, (x,), tmp_path_factory.mktemp("saved")), x, module(x).detach()


def rezip(source, target, change=lambda name, data: data, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w", compression) as new:
        for name in old.namelist():
            if (data := change(name, old.read(name))) is not None:
                new.writestr(name, data)
    return target


def editing(suffix, edit):
    def change(name, data):
        if not name.endswith(suffix):
            return data
        edit(document := json.loads(data))
        return json.dumps(document)

    return change


def test_tied_strided_and_empty_weights(saved):
    path, x, expected = saved
    assert_close(ingot.compile(path)(x), expected)


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize("zip64", [False, True])
def test_a_file_zipped_again(compression, zip64, saved, tmp_path, monkeypatch):
    path, x, expected = saved
    if zip64:
        monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    again = rezip(path, tmp_path / "again.pt2", compression=compression)
    assert (b"PK\x06\x06" in again.read_bytes()[-100:]) == zip64
    assert_close(ingot.compile(again)(x), expected)


def test_a_newer_minor_version(saved, tmp_path):
    def edit(program):
        program["schema_version"]["minor"] += 50
        program["graph_module"]["graph"]["nodes"][0]["a_new_field"] = [1]

    path, x, expected = saved
    assert_close(
        ingot.compile(rezip(path, tmp_path / "a.pt2", editing("model.json", edit)))(x), expected
    )


def _first_node(program):
    return program["graph_module"]["graph"]["nodes"][0]


FAULTS = {
    "expected schema 8": editing("model.json", lambda p: p["schema_version"].update(major=9)),
    "not a program exported": editing("model.json", lambda p: p.pop("graph_module")),
    "gives no type for no": editing(
        "model.json", lambda p: _first_node(p)["inputs"][0]["arg"]["as_tensor"].update(name="no")
    ),
    "never unpickles": editing(
        "weights_config.json", lambda c: c["config"]["first.bias"].update(use_pickle=True)
    ),
    r"needs \d+ bytes": lambda name, data: data[:4] if name.endswith("weight_0") else data,
    "weight_0 is missing": lambda name, data: None if name.endswith("weight_0") else data,
    "no models/model.json": lambda name, data: None if name.endswith("model.json") else data,
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_faulty_archive(message, saved, tmp_path):
    with pytest.raises(ingot.Error, match=message):
        ingot.compile(rezip(saved[0], tmp_path / "bad.pt2", FAULTS[message]))


def test_damaged_and_foreign_files(saved, tmp_path):
    data = saved[0].read_bytes()
    with zipfile.ZipFile(saved[0]) as archive:
        weight = archive.read(next(n for n in archive.namelist() if n.endswith("weight_0")))
    torch.save(OddWeights().state_dict(), tmp_path / "checkpoint")
    files = {
        "is empty": b"",
        "not a zip archive": b"some text",
        "truncated": data[: len(data) // 2],
        "checksum": data.replace(weight, weight[::-1]),
        "checkpoint from torch.save": (tmp_path / "checkpoint").read_bytes(),
    }
    for message, contents in files.items():
        (tmp_path / "bad.pt2").write_bytes(contents)
        with pytest.raises(ingot.Error, match=message):
            ingot.compile(tmp_path / "bad.pt2")


def test_a_result_that_disagrees_with_the_export_is_not_used(saved, tmp_path):
    def edit(program):
        program["graph_module"]["graph"]["tensor_values"]["linear"]["sizes"][1] = {"as_int": 5}
        _first_node(program)["name"] = "changed"

    report = ingot.analyze(rezip(saved[0], tmp_path / "a.pt2", editing("model.json", edit)))
    assert report.fallbacks[0].node == "changed"
    assert "size 4, where PyTorch gives 5" in report.fallbacks[0].reason


def test_an_unknown_argument_is_not_ignored(saved, tmp_path):
    def edit(program):
        _first_node(program)["inputs"].append({"name": "gain", "arg": {"as_int": 2}, "kind": 2})

    report = ingot.analyze(rezip(saved[0], tmp_path / "a.pt2", editing("model.json", edit)))
    assert "does not take the argument 'gain'" in report.fallbacks[0].reason


def test_what_the_export_assumed_is_checked(tmp_path):
    def program(x, y):
        return x + 1 if x.shape[0] % 3 == 0 and x.shape[0] != y.shape[0] else x - 1

    model = check_file(program, [(r(6), r(4)), (r(9), r(5))], tmp_path, dynamic=[(0,), (0,)])
    assert not model.report["warnings"]
    for call in [(r(7), r(4)), (r(6), r(6))]:
        with pytest.raises(ingot.Error, match="the export assumes"):
            model(*call)


def test_an_assumption_in_floating_point_is_checked(tmp_path):
    def program(x):
        return x + 1 if int(x.shape[0] * 0.3) == 3 else x - 1

    model = check_file(program, [(r(12),), (r(10),), (r(13),)], tmp_path, dynamic=[(0,)])
    for size in (9, 14):
        with pytest.raises(ingot.Error, match="the export assumes"):
            model(r(size))


def test_an_assumption_in_floating_point_about_two_sizes(tmp_path):
    def program(x, y):
        return x + 1 if x.shape[0] * 0.3 > y.shape[0] * 0.7 else x - 1

    calls = [(r(12), r(4)), (r(500), r(2))]
    model = check_file(program, calls, tmp_path, dynamic=[(0,), (0,)])
    for sizes in [(9, 4), (12, 6), (4, 2), (500, 300)]:
        with pytest.raises(ingot.Error, match="the export assumes"):
            model(*map(r, sizes))


@pytest.mark.parametrize(
    "guard", ["math.sin(L['x'].size()[0]) < 0", "-" * 1500 + "1 > 0"], ids=["sine", "too deep"]
)
def test_an_assumption_that_cannot_be_checked_is_refused(tmp_path, guard):
    class Twice(nn.Module):
        def forward(self, x):
            return x * 2

    program = torch.export.export(Twice(), (r(6),), dynamic_shapes=({0: torch.export.Dim.AUTO},))
    program._guards_code.append(guard)
    torch.export.save(program, tmp_path / "model.pt2")
    with pytest.raises(ingot.UnsupportedError, match="cannot check"):
        ingot.compile(tmp_path / "model.pt2")


def test_ranges(tmp_path):
    class Twice(nn.Module):
        def forward(self, x):
            return x * 2

    rows = 2 * torch.export.Dim("half", max=10)
    path = tmp_path / "model.pt2"
    torch.export.save(torch.export.export(Twice(), (r(6, 3),), dynamic_shapes=({0: rows},)), path)
    model = ingot.compile(path, (dynamic((2, 3), (4, 3), (8, 3)),))
    assert_close(model(torch.ones(2, 3)), torch.full((2, 3), 2.0))
    for count in (5, 10):
        with pytest.raises(ingot.Error):
            model(r(count, 3))
    with pytest.raises(ingot.Error, match="exported for sizes 0 to 20"):
        ingot.compile(path, (dynamic((2, 3), (4, 3), (22, 3)),))
    with pytest.raises(ingot.Error, match="fixed size 3"):
        ingot.compile(path, (dynamic((2, 3), (4, 3), (8, 4)),))


def test_integers_as_arguments_and_results(tmp_path, device):
    class Counting(nn.Module):
        def forward(self, x, count, mode="plain"):
            return {"tiled": x.repeat(count), "length": x.shape[0] * count, "mode": mode}

    shapes = (None, torch.export.Dim.DYNAMIC, None)
    exported = torch.export.export(Counting(), (r(3), 4), {"mode": "a"}, dynamic_shapes=shapes)
    torch.export.save(exported, tmp_path / "model.pt2")
    model = ingot.compile(tmp_path / "model.pt2", device=device)
    x = r(3, device=device)
    assert_close(model(x, 7, mode="a"), Counting()(x, 7, "a"))


@pytest.mark.filterwarnings("ignore:.*will need PyTorch")
def test_short_segments_go_to_pytorch(tmp_path):
    def program(x):
        return torch.special.i0(torch.special.i0(x.sin().cos().abs()).neg()).exp().log().sqrt()

    options = {"min_block_size": 3, "require_full_compilation": False}
    report = check_file(program, [(r(4),)], tmp_path, **options).report
    segments = [(s["executor"], s["operators"]) for s in report["methods"][0]["segments"]]
    assert segments == [("ingot", 3), ("torch", 3), ("ingot", 3)]
    assert "helpers.py:" in report.fallbacks[0].source
    assert check_file(torch.sin, [(r(4),)], tmp_path, **options).report.fully_compiled
    with pytest.raises(ingot.Error, match=r"aten.special_i0.default.*it has no converter"):
        check_file(program, [(r(4),)], tmp_path)
