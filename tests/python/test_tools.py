"""Profiles, traces, the drawings of `ingot inspect`, and logs."""

import itertools
import json
import logging
import re
from pathlib import Path

import ingot
import pytest
import torch
from test_cli import fail, succeed
from torch import nn, randn

HOSTILE = '</script><img src=x onerror="alert(1)">\\ & /* report */'


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Sequential(nn.Linear(64, 64), nn.ReLU())
        self.add_module(HOSTILE, nn.Linear(64, 64))
        self.last = nn.Linear(64, 64)

    def forward(self, x):
        x = self.first(x)
        return self.last(getattr(self, HOSTILE)(x).tanh()) + x


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("tools") / "model.ingot"
    rows = ingot.Input(min_shape=(2, 64), opt_shape=(8, 64), max_shape=(4096, 64))
    ingot.compile(Residual().eval(), (rows,)).save(path)
    return path


def page_data(page):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', page)[1])


def test_a_step_names_every_module_in_it(saved):
    profile = ingot.load(saved)  # NumPy in, so that nothing of PyTorch's is needed
    profile = profile.profile(randn(8, 64).numpy())
    assert [step.module for step in profile] == ["first.0, first.1", HOSTILE, "last"]
    assert [step.flops for step in profile] == [2 * 8 * 64 * 64] * 3


def test_a_trace_reads_the_same_everywhere(saved):
    profile = ingot.load(saved).profile(randn(8, 64))
    profile.save("trace.json")
    assert ingot.Profile.load("trace.json") == profile
    ours = json.loads(profile.to_json())
    programs = json.loads(succeed("profile", "trace.json", "--json"))
    assert programs["seconds"] == pytest.approx(ours["seconds"])
    assert programs["steps"] == [pytest.approx(step) for step in ours["steps"]]


def test_the_programs_trace_is_one_that_perfetto_takes(saved):
    assert "first.0" in succeed("profile", saved, "--trace", "trace.json")
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    assert {event["ph"] for event in events} == {"X"}
    for event, following in itertools.pairwise(events):
        assert following["ts"] == pytest.approx(event["ts"] + event["dur"])


def test_bad_traces_and_outputs_are_refused(saved):
    Path("other.json").write_text('{"traceEvents": []}')
    assert "not a trace" in fail("profile", "other.json")
    with pytest.raises(ingot.BadFileError, match="not a trace"):
        ingot.Profile.load("other.json")
    assert "would be lost" in fail("profile", saved, "--trace", saved)
    assert "would be lost" in fail("inspect", saved, "--html", "-o", saved)


def test_the_page_is_whole_and_keeps_names_as_text(saved):
    page = succeed("inspect", saved, "--html")
    assert "<img" not in page
    assert page.count("</script>") == 2
    assert not re.search(r"\b(src|href)=\"|innerHTML", page)
    (plan,) = page_data(page)["engines"][0]["methods"]
    assert [step["after"] for step in plan["steps"]] == [[], [0], [0, 1]]
    assert [step["live_bytes"] for step in plan["steps"]] == [2048, 4096, 4096]
    assert {step["precision"] for step in plan["steps"]} == {"fp32"}
    assert plan["steps"][1]["module"] == HOSTILE
    assert all(step["seconds"] > 0 for step in plan["steps"])


def test_a_hybrid_models_page_takes_its_times_from_a_trace():
    with pytest.warns(ingot.IngotWarning):
        model = ingot.compile(lambda x: x.sin().cos() + 1, (randn(4),), torch_executed_ops=["cos"])
    model.save("hybrid.ingot")
    model.profile(randn(4)).save("trace.json")
    for words, is_timed in [((), False), (("--trace", "trace.json"), True)]:
        page = succeed("inspect", "hybrid.ingot", "--html", *words)
        steps = page_data(page)["engines"][0]["methods"][0]["steps"]
        assert steps[1]["kernel"] == "host_call"
        assert ("seconds" in steps[1]) == is_timed


def test_dot(saved):
    dot = succeed("inspect", saved, "--dot")
    assert re.findall(r"s0_(\d) -> s0_(\d)", dot) == [("0", "1"), ("0", "2"), ("1", "2")]
    assert r"onerror=\"alert(1)\">\\ &amp;" in dot


def test_memory_is_predicted_for_a_shape(saved):
    memory = json.loads(succeed("inspect", saved, "--json", "--input", "x=1000x64"))["memory"]
    assert memory["output_bytes"] == 1000 * 64 * 4
    assert memory["arena_bytes"] == pytest.approx(2 * 1000 * 64 * 4, rel=0.01)
    assert "4096" in fail("inspect", saved, "--input", "5000x64")


def test_an_empty_cache_takes_no_room_in_the_file(device):
    class Cache(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("seen", torch.zeros(1_000_003))

        def forward(self, x):
            return self.seen.add_(x).sum()

    model = ingot.load(ingot.compile(Cache().to(device), (randn((), device=device),)).to_bytes())
    assert len(model.to_bytes()) < 500_000
    one = torch.ones((), device=device)
    for _ in range(2):
        assert [model(one).item(), model(one).item()] == [1_000_003, 2_000_006]
        model.reset()


def test_logs_reach_python_and_hold_no_values(caplog):
    layer = nn.Linear(8, 8)
    nn.init.constant_(layer.weight, 7654321)
    with caplog.at_level(logging.DEBUG, logger="ingot"):
        ingot.compile(layer, (torch.full((2, 8), 1234567.0),))(torch.full((2, 8), 1234567.0))
    assert caplog.records
    assert not re.search(r"7\.?65432|1\.?23456", caplog.text)


def test_a_profile_does_not_run_past_the_end_of_a_cache(tmp_path):
    class Cache(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("rows", torch.zeros(1, 4))
            self.register_buffer("position", torch.zeros(1, dtype=torch.int64))

        def forward(self, x):
            self.rows.index_copy_(0, self.position, x)
            return self.rows.sum() + self.position.add_(1)

    ingot.compile(Cache(), (randn(1, 4),)).save(tmp_path / "m.ingot")
    assert "scatter" in succeed("profile", tmp_path / "m.ingot")
