"""What is particular to GPUs: targets, libraries, caches, graphs and streams."""

import re
import shutil
import subprocess
import sys

import ingot
import numpy as np
import pytest
import torch
import zoo
from helpers import dynamic, error
from torch import nn

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")
QUICK = {"optimization_level": 1, "require_full_compilation": True}


def mlp(dtype=torch.float16, device="cuda"):
    layers = [nn.Linear(128, 256), nn.GELU(), nn.Linear(256, 128), nn.LayerNorm(128), nn.Softmax(1)]
    module = nn.Sequential(*layers).to(device, dtype).eval().requires_grad_(False)
    return module, torch.randn(96, 128, device=device, dtype=dtype)


def small_bert():
    from transformers import BertConfig, BertModel

    config = BertConfig(
        vocab_size=100,
        hidden_size=128,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=256,
    )
    ids = torch.randint(0, 100, (2, 40))
    mask = (torch.arange(40) < torch.tensor([[40], [25]])).long()
    return zoo._LastHidden(BertModel(config, add_pooling_layer=False)).eval(), (ids, mask)


def small_resnet():
    return zoo.build("resnet18", 2, side=64)


def on_gpu(build):
    module, inputs = build()
    return module.cuda().requires_grad_(False), tuple(x.cuda() for x in inputs)


def steps(model):
    return [step for engine in model.report["engines"] for step in engine["methods"][0]["steps"]]


def labels(model):
    return " ".join(step["label"] for step in steps(model))


def this_target():
    return "sm_{}{}".format(*torch.cuda.get_device_capability())


def other_target():
    return "sm_80" if this_target() == "sm_86" else "sm_86"


def assert_like_eager(model, module, inputs, dtype):
    """Within twice the error of eager in that dtype."""
    reference = module(*inputs)
    lowered = tuple(x.to(dtype) if x.is_floating_point() else x for x in inputs)
    bound = 2 * error(module.to(dtype)(*lowered), reference)
    for _ in range(3):  # kernel by kernel, recording the graph, and replaying it
        assert error(model(*inputs), reference) < bound


def test_builds_for_targets_that_this_host_lacks(tmp_path):
    module, x = nn.Linear(16, 8).half(), torch.randn(4, 16).half()
    model = ingot.compile(module, (x,), targets=["sm_75", "sm_87"], driver_only=True)
    assert [engine["target"] for engine in model.report["engines"]] == ["sm_75", "sm_87"]
    model.save(tmp_path / "model.ingot")
    if not torch.cuda.is_available():
        with pytest.raises(ingot.Error, match="targets that this host lacks"):
            model(x)
    on_cpu = ingot.load(tmp_path / "model.ingot", device="cpu")
    assert error(on_cpu(x), module(x)) < 2e-3


@needs_gpu
def test_one_file_holds_several_architectures():
    module, x = mlp()
    data = ingot.compile(module, (x,), targets=[other_target(), this_target()], **QUICK).to_bytes()
    assert error(ingot.load(data, rebuild="never")(x), module(x)) < 5e-3


@needs_gpu
def test_a_file_for_another_gpu_is_rebuilt_or_refused():
    module, x = mlp()
    data = ingot.compile(module, (x,), targets=[other_target()], **QUICK).to_bytes()
    with pytest.raises(ingot.NoEngineError, match=f"{other_target()}.*{this_target()}"):
        ingot.load(data, rebuild="never")
    assert error(ingot.load(data)(x), module(x)) < 5e-3


@needs_gpu
def test_driver_only_file_opens_no_other_library(tmp_path):
    module = nn.Sequential(nn.Conv2d(32, 32, 3), nn.ReLU(), nn.Linear(14, 8)).cuda().eval()
    x = torch.randn(2, 32, 16, 16, device="cuda")
    model = ingot.compile(module, (x,), driver_only=True, **QUICK)
    assert error(model(x), module(x)) < 1e-4
    model.save(tmp_path / "model.ingot")
    program = (
        "import ingot, sys; session = ingot.load(sys.argv[1], rebuild='never').session();"
        "print(open('/proc/self/maps').read())"
    )
    command = [sys.executable, "-c", program, tmp_path / "model.ingot"]
    mapped = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "libcuda.so" in mapped
    assert not [
        name for name in ("cublas", "cudnn", "nvrtc", "cudart", "libtorch") if name in mapped
    ]


@needs_gpu
@pytest.mark.parametrize("build", [small_resnet, small_bert])
@pytest.mark.parametrize("limit", ["sm_86", "sm_75"])
def test_tactics_of_older_gpus(build, limit, monkeypatch):
    monkeypatch.setenv("INGOT_CUDA_LIMIT", limit)
    module, inputs = on_gpu(build)
    options = {"optimization_level": 0, "driver_only": limit == "sm_86"}
    model = ingot.compile(module, inputs, precision="fp16", **options)
    assert "wgmma" not in labels(model)
    assert (": mma" in labels(model)) == (limit == "sm_86")
    assert_like_eager(model, module, inputs, torch.float16)


@needs_gpu
@pytest.mark.parametrize("build", [small_resnet, small_bert])
def test_bf16(build):
    module, inputs = on_gpu(build)
    model = ingot.compile(module, inputs, precision="bf16", optimization_level=0)
    assert_like_eager(model, module, inputs, torch.bfloat16)


@needs_gpu
@pytest.mark.parametrize("build", [small_resnet, small_bert])
@pytest.mark.parametrize("limit", [None, "sm_86", "sm_75"])
def test_int8_is_as_accurate_as_on_a_cpu(build, limit, monkeypatch):
    module, inputs = build()
    options = {"precision": "int8", "calibration": [inputs], "optimization_level": 0}
    program = torch.export.export(module, inputs)
    with torch.no_grad():
        reference = module(*inputs)
    bound = 2 * error(ingot.compile(program, **options)(*inputs), reference)
    if limit:
        monkeypatch.setenv("INGOT_CUDA_LIMIT", limit)
    model = ingot.compile(program, device="cuda", **options)
    has_tensor_cores = (limit or this_target()) != "sm_75"
    on_codes = [step["label"] for step in steps(model) if re.search("int8.* by ", step["label"])]
    assert on_codes
    assert any("mma" in label for label in on_codes) == has_tensor_cores
    for _ in range(3):
        assert error(model(*(x.cuda() for x in inputs)), reference) < bound


@needs_gpu
def test_tf32_only_when_asked_for():
    module = nn.Linear(512, 512).cuda().requires_grad_(False)
    x = torch.randn(1024, 512, device="cuda")
    assert error(ingot.compile(module, (x,), **QUICK)(x), module(x)) < 1e-5
    if torch.cuda.get_device_capability() >= (8, 0):
        model = ingot.compile(module, (x,), precision="tf32", **QUICK)
        assert 1e-5 < error(model(x), module(x)) < 2e-3


@needs_gpu
@pytest.mark.parametrize("tactic", ["cudnn_fused", "cudnn_0", "cublaslt"])
def test_library_tactics_serve_a_whole_range(tactic, monkeypatch):
    monkeypatch.setenv("INGOT_CUDA_TACTIC", tactic)
    layers = [nn.Conv2d(8, 16, 3, 2, 1), nn.ReLU(), nn.Conv2d(16, 16, 1), nn.SiLU()]
    module = nn.Sequential(*layers).cuda().eval().requires_grad_(False)
    shapes = dynamic((1, 8, 4, 4), (2, 8, 16, 16), (9, 8, 99, 99))
    model = ingot.compile(module, (shapes,), **QUICK)
    assert tactic in labels(model)
    for batch, height, width in [(2, 16, 16), (1, 4, 7), (9, 99, 98)] * 3:
        x = torch.randn(batch, 8, height, width, device="cuda")
        assert error(model(x), module(x)) < 1e-4


@needs_gpu
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize("tactic", ["cudnn_fused", "cublaslt"])
def test_library_tactics_keep_a_nan_and_do_not_carry_it_over(tactic, dtype, monkeypatch):
    monkeypatch.setenv("INGOT_CUDA_TACTIC", tactic)
    is_conv = tactic == "cudnn_fused"
    layers = [nn.Conv2d(32, 32, 1) if is_conv else nn.Linear(32, 32) for _ in range(2)]
    module = nn.Sequential(layers[0], nn.ReLU(), layers[1]).to("cuda", dtype).requires_grad_(False)
    shapes = dynamic((1, 32, 1, 32), (2, 32, 16, 32), (9, 32, 300, 32), dtype=dtype)
    model = ingot.compile(module, (shapes,), **QUICK)
    assert tactic in labels(model)
    for batch, height in [(9, 300), (2, 16), (1, 1), (5, 77)]:
        x = torch.randn(batch, 32, height, 32, device="cuda", dtype=dtype)
        assert model(x * torch.nan).isnan().all()
        assert error(model(x), module(x)) < (1e-4 if dtype == torch.float32 else 2e-3)


@needs_gpu
def test_constant_indices_make_no_call_wait():
    x = torch.randn(5, 7, device="cuda")
    session = ingot.compile(lambda x: x.flip(0)[:, [3, 0, 3]], (x,)).session()
    assert torch.equal(session(x), x.flip(0)[:, [3, 0, 3]])
    assert session.stats["synchronizations"] == 0


@needs_gpu
@pytest.mark.parametrize("build", [small_resnet, small_bert])
def test_ten_thousand_replays_give_identical_bits(build):
    module, inputs = on_gpu(build)
    model = ingot.compile(module, inputs, precision="fp16", optimization_level=0)
    others = tuple(x.flip(0) for x in inputs)  # leaves different values for a race to find
    expected = model(*inputs), model(*others)
    differs = torch.zeros(expected[0].shape, dtype=torch.bool, device="cuda")
    for call in range(10_000):
        differs |= model(*(inputs, others)[call % 2]) != expected[call % 2]
    assert not differs.any()


@needs_gpu
def test_caches_are_used_and_damage_is_ignored(tmp_path):
    module, x = mlp()

    def build():
        model = ingot.compile(module, (x,), cache=tmp_path, **QUICK)
        assert error(model(x), module(x)) < 5e-3
        return model.to_bytes()

    first = build()
    shutil.rmtree(tmp_path / "timings")
    assert build() == first
    assert not list(tmp_path.glob("timings/*"))

    for entry in filter(lambda path: path.is_file(), tmp_path.rglob("*")):
        data = bytearray(entry.read_bytes())
        middle = len(data) // 2
        data[middle : middle + 512] = bytes(byte ^ 0xFF for byte in data[middle : middle + 512])
        entry.write_bytes(data)
    build()
    assert list(tmp_path.glob("timings/*"))

    module[0].weight.mul_(-1)
    build()


@needs_gpu
def test_workspace_size():
    module, x = mlp(torch.float32)
    assert error(ingot.compile(module, (x,), workspace_size=0, **QUICK)(x), module(x)) < 1e-4
    long_row = torch.randn(1 << 16, device="cuda")
    with pytest.raises(ingot.InvalidArgumentError, match=r"workspace_size is 16 .* sort"):
        ingot.compile(lambda x: x.sort().values, (long_row,), workspace_size=16)


@needs_gpu
def test_timeout_stops_the_tuner():
    module, inputs = on_gpu(small_resnet)
    program = torch.export.export(module, inputs)
    with pytest.raises(ingot.TimeLimitError):
        ingot.compile(program, precision="fp16", optimization_level=5, cache=False, timeout=1)
    module, x = mlp()
    assert error(ingot.compile(module, (x,), **QUICK)(x), module(x)) < 5e-3


@needs_gpu
def test_profiles_and_more_shapes_than_graphs():
    module, _ = mlp()
    profiles = [
        (dynamic((low, 128), (best, 128), (high, 128), dtype=torch.float16),)
        for low, best, high in [(1, 4, 16), (17, 200, 400)]
    ]
    model = ingot.compile(module, profiles=profiles, **QUICK)
    x = torch.randn(400, 128, device="cuda", dtype=torch.float16)
    reference = module(x)
    for rows in [*range(1, 401), 1, 400]:
        first, second = model(x[:rows]), model(x[:rows])
        assert torch.equal(first, second)
        assert error(second, reference[:rows]) < 5e-3


@needs_gpu
def test_replays_follow_the_callers_streams():
    module, x = mlp()
    model = ingot.compile(module, (x,), **QUICK)
    torch.cuda.synchronize()
    results = []
    for scale in range(1, 7):
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(5_000_000 * (scale % 2))
            results.append(model(x * scale))
    torch.cuda.synchronize()
    for scale, result in enumerate(results, 1):
        assert error(result, module(x * scale)) < 1e-2


@needs_gpu
def test_inside_the_callers_cuda_graph():
    module, x = mlp()
    model = ingot.compile(module, (x,), **QUICK)
    model(x)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = model(x + 1) * 2
    x.normal_()
    graph.replay()
    assert error(result, module(x + 1) * 2) < 5e-3


@needs_gpu
@pytest.mark.skipif(not shutil.which("ncu"), reason="needs Nsight Compute")
def test_nvtx_ranges_name_the_call_and_its_steps(tmp_path):
    module, x = mlp()
    model = ingot.compile(module, (x,), optimization_level=0, driver_only=True)
    model.save(tmp_path / "model.ingot")
    np.save(tmp_path / "x.npy", x.cpu().numpy())
    program = "import ingot, numpy; ingot.load('model.ingot')(numpy.load('x.npy'))"
    profiler = ["ncu", "--nvtx", "--clock-control", "none", "--metrics", "launch__grid_size"]
    command = [*profiler, sys.executable, "-c", program]
    shown = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, check=False
    ).stdout
    if "ERR_NVGPUCTRPERM" in shown:
        pytest.skip("this user may not profile the GPU")
    assert "ingot call" in shown
    assert [step["label"] for step in steps(model) if step["label"] not in shown] == []


@needs_gpu
def test_a_bad_token_fails_that_call_alone():
    module, (ids, mask) = on_gpu(small_bert)
    model = ingot.compile(module, (ids, mask), precision="fp16", optimization_level=0)
    expected = model(ids, mask)
    for bad in 100, -1, 2**40:
        with pytest.raises(ingot.IndexOutOfRangeError):
            model(ids.index_fill(1, torch.tensor([7], device="cuda"), bad), mask)
        assert torch.equal(model(ids, mask), expected)


@needs_gpu
@pytest.mark.parametrize("tactic", ["wgmma patch", "wgmma im2col", "mma 6"])
@pytest.mark.parametrize(("window", "stride"), [(7, 2), (3, 1)])
def test_a_nan_in_a_picture_reaches_only_its_windows(tactic, window, stride, monkeypatch):
    monkeypatch.setenv("INGOT_CUDA_TACTIC", tactic)
    module = nn.Conv2d(3, 64, window, stride, window // 2).half().requires_grad_(False)
    x = torch.randn(2, 3, 40, 40).half()
    x[0, 1, 20, 20] = x[1, 2, 9, 31] = torch.nan
    expected = module(x)
    model = ingot.compile(module.cuda(), (x.cuda(),), optimization_level=0)
    assert "mma" in labels(model)
    assert error(model(x.cuda()), expected) < 2e-3
