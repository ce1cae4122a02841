"""A compiled model takes and returns what its module does."""

import collections
import dataclasses
import enum

import ingot
import numpy as np
import pytest
import torch
from helpers import assert_close, check, dynamic, needs_torchscript
from torch import nn, randn

Pair = collections.namedtuple("Pair", ["low", "high"])


@dataclasses.dataclass
class Batch:
    pixels: torch.Tensor
    scale: float = 2.0


class Mode(enum.Enum):
    ADD = 1
    SUBTRACT = 2


def test_nested_arguments_and_results(device):
    def function(pair, named, *, extra):
        return {"sum": pair[0] + pair[1][0], "rest": [named["a"] * extra, None, 3, "text"]}

    call = ((randn(2), [randn(2)]), {"a": randn(3), "unused": randn(1)})
    model = check(function, [call], device, kwargs={"extra": randn(3)})
    x, y = randn(2, device=device), randn(3, device=device)
    result = model((x, [x]), {"unused": y[:1], "a": y}, extra=y)
    assert list(result) == ["sum", "rest"]
    assert_close(result["rest"], [y * y, None, 3, "text"])


def test_classes_of_results_survive_saving():
    def function(batch):
        x = batch.pixels * batch.scale
        return Pair(x.min(), x.max()), Batch(x, 0.5), x.max(0), collections.OrderedDict(x=x)

    batch = Batch(randn(3, 2))
    model = ingot.load(ingot.compile(function, (batch,)).to_bytes())
    got, want = model(batch), function(batch)
    assert [*map(type, got)] == [*map(type, want)]
    assert_close((got[0], vars(got[1]), *got[2:]), (want[0], vars(want[1]), *want[2:]))


def test_hugging_face_output():
    outputs = pytest.importorskip("transformers.modeling_outputs")
    x = randn(2, 3)
    model = ingot.compile(lambda x: outputs.BaseModelOutput(x + 1, attentions=(x, -x)), (x,))
    result = ingot.load(model.to_bytes())(x)
    assert type(result) is outputs.BaseModelOutput
    assert result.hidden_states is None
    assert_close((result.last_hidden_state, result[1]), (x + 1, (x, -x)))


def test_arguments_bind_as_in_python():
    def function(x, y, scale=2, mask=None):
        return (x - y) * scale

    x, y = randn(3), randn(3)
    model = ingot.compile(function, (x,), {"scale": 2, "y": y})
    for result in model(x, y), model(y=y, x=x), model(x, y, 2), model(x, y, mask=None):
        assert_close(result, (x - y) * 2)
    with pytest.raises(ingot.BadInputError, match="mask was compiled as the constant None"):
        model(x, y, mask=x)


@pytest.mark.parametrize(
    ("constant", "other"),
    [
        (True, False),
        (1, 1.0),
        (1, True),
        ("a", "b"),
        (torch.half, torch.float),
        (Mode.ADD, Mode.SUBTRACT),
    ],
)
def test_constants_are_checked_at_each_call(constant, other):
    x = randn(2)
    model = ingot.load(ingot.compile(lambda x, option: x + 1, (x, constant)).to_bytes())
    assert_close(model(x, constant), x + 1)
    with pytest.raises(ingot.BadInputError, match="option was compiled as the constant"):
        model(x, other)
    with pytest.raises(ingot.BadInputError, match="'option' is missing"):
        model(x)


def test_one_example_tensor_for_two_inputs():
    x, y = randn(3), randn(3)
    assert_close(ingot.compile(lambda a, b: a - 2 * b, (x, x))(x, y), x - 2 * y)


def test_results_belong_to_the_caller(device):
    x = randn(4, device=device)
    model = ingot.compile(lambda x: (x + 1, x, x[x > 0]), (x,))
    first = model(x)
    model(-x)
    assert_close(first, (x + 1, x, x[x > 0]))
    assert first[1].data_ptr() != x.data_ptr()


def test_strided_inputs(device):
    base = randn(9, 12, device=device)
    model = ingot.compile(lambda x: x.cumsum(1) * 2, (randn(4, 6, device=device),))
    views = base[1:5, 3:9], base[:8:2, ::2], base.T[:4, :6], base[0, :6].expand(4, 6)
    for view in *views, torch._neg_view(views[0]), nn.Parameter(views[0]):
        assert_close(model(view), view.detach().cumsum(1) * 2)


def test_mutated_input_that_is_a_view(device):
    base = torch.zeros(4, 6, device=device)
    model = ingot.compile(lambda x: x.add_(1).sum(), (randn(2, 3, device=device),))
    assert model(base[1:3, ::2]) == 6
    assert base.sum() == base[1:3, ::2].sum() == 6


def test_container_that_the_model_changes_is_refused():
    with pytest.raises(ingot.UnsupportedError, match="adds, removes or replaces"):
        ingot.compile(lambda cache: cache.append(cache[0] + 1), ([randn(2)],))


def test_sizes_and_numbers_as_results(device):
    calls = [(randn(rows, 2),) for rows in (3, 1)]
    inputs = (dynamic((1, 2), (3, 2), (9, 2)),)
    check(lambda x: (x.shape[0] * 2, x.sum().item(), x + 1), calls, device, inputs=inputs)


def test_no_inputs_and_empty_tensors(device):
    check(lambda: torch.arange(3, device=device) * 2, [()], device)
    check(lambda x: (x + 1, x.sum()), [(randn(0, 3),)], device)


def test_half_input_on_an_fp32_module(device):
    module = nn.Linear(8, 4).to(device)
    model = ingot.compile(module, (ingot.Input((2, 8), dtype=torch.float16),))
    x = randn(2, 8, device=device).half()
    assert_close(model(x), module(x.float()).half().detach(), 2e-3)


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_precision_keeps_the_dtypes(precision, device):
    check(nn.Linear(8, 4), [(randn(2, 8),)], device, precision=precision, tolerance=3e-2)


def test_enabled_precisions_takes_the_narrowest():
    model = ingot.compile(
        nn.Linear(2, 2), (randn(2),), enabled_precisions={torch.float, torch.half}
    )
    assert model.report["options"]["precision"] == "fp16"


def test_numpy_in_gives_numpy_out(device):
    model = ingot.compile(lambda x: (x * 2, x[x > 0]), (randn(3, 4),), device=device)
    x = randn(3, 4).numpy()
    frozen = x.copy()
    frozen.flags.writeable = False
    for array in x, np.asfortranarray(x), x[::-1], x.astype(">f4"), frozen:
        doubled, positive = model(array)
        assert type(doubled) is type(positive) is np.ndarray
        np.testing.assert_array_equal(doubled, array * 2)
        np.testing.assert_array_equal(positive, array[array > 0])


def test_numpy_calls_of_one_layout_keep_their_results():
    model = ingot.compile(lambda x: x.T + 1, (randn(3, 4),))
    arrays = [randn(3, 4).numpy()[::step] for step in (1, 1, -1, -1)]
    for array, result in zip(arrays, [*map(model, arrays)], strict=True):
        np.testing.assert_array_equal(result, array.T + 1)


def test_mutated_numpy_input(device):
    model = ingot.compile(lambda x: x.add_(1).sum(), (randn(3),), device=device)
    x = np.zeros(6, np.float32)
    assert model(x[::2]) == 3
    assert x.tolist() == [1, 0, 1, 0, 1, 0]
    x.flags.writeable = False
    with pytest.raises(ingot.BadInputError, match="writable"):
        model(x[::2])


class Foreign:
    """An array of a library that Ingot does not know."""

    def __init__(self, tensor):
        self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__


def test_any_dlpack_array(device):
    x, keep = randn(3, 4, device=device), torch.tensor([True, False, True], device=device)
    model = ingot.compile(lambda x, keep: (x + 1, x[keep]), (x, keep))
    results = model(Foreign(x.T.contiguous().T), Foreign(keep))
    assert_close([torch.from_dlpack(result) for result in results], [x + 1, x[keep]])


def test_runs_on_the_callers_stream(device):
    if device == "cpu":
        pytest.skip("streams are the GPU's")
    model = ingot.compile(lambda x: x + 1, (randn(1 << 20, device=device),))
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.zeros(1 << 20, device=device)
        torch.cuda._sleep(50_000_000)
        assert (model(x.fill_(2)) == 3).all()


def test_inside_another_module(device):
    inner, x = nn.Linear(4, 4).to(device), randn(2, 4, device=device)
    outer = nn.Sequential(nn.ReLU(), ingot.compile(inner, (x,)), nn.Tanh()).eval()
    seen = []
    outer[1].register_forward_hook(lambda module, args, result: seen.append(result))
    assert_close(outer(x), inner(x.relu()).tanh().detach())
    assert len(seen) == 1
    assert not outer.state_dict()


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@needs_torchscript
def test_tracing_a_compiled_model_is_refused():
    x = randn(2)
    outer = nn.Sequential(ingot.compile(lambda x: x + 1, (x,)))
    outer(x)
    for trace in torch.jit.trace, torch.export.export:
        with pytest.raises(ingot.UnsupportedError, match="cannot be traced"):
            trace(outer, (x,))


@pytest.mark.parametrize("kind", [dict, collections.OrderedDict])
def test_the_order_of_keys_is_checked_where_it_matters(kind):
    def function(joined, indexed):
        return torch.cat(list(joined.values())) * torch.add(**indexed)

    joined, indexed = kind(a=randn(1), b=randn(1)), kind(input=randn(2), other=randn(2))
    model = ingot.load(ingot.compile(function, (joined, indexed)).to_bytes())
    assert_close(model(joined, kind(reversed(indexed.items()))), function(joined, indexed))
    with pytest.raises(ingot.BadInputError, match=r"joined: .*order of the keys"):
        model(kind(reversed(joined.items())), indexed)


def test_the_order_of_keywords_is_checked_where_it_matters():
    a, b = randn(2), randn(2)
    indexing = ingot.compile(lambda **named: named["a"] - named["b"], (), {"a": a, "b": b})
    joining = ingot.compile(lambda **named: torch.cat([*named.values()]), (), {"a": a, "b": b})
    assert_close((indexing(b=b, a=a), joining(a=a, b=b)), (a - b, torch.cat([a, b])))
    with pytest.raises(ingot.BadInputError, match="order of the keys"):
        joining(b=b, a=a)


class Settings:
    def __init__(self, scale):
        self.scale = scale


class SlottedSettings:
    __slots__ = ("scale",)
    __init__ = Settings.__init__


class TerseSettings(Settings):
    def __repr__(self):
        return "settings"


@pytest.mark.parametrize("kind", [Settings, SlottedSettings, TerseSettings])
def test_a_constant_object_is_compared_by_its_fields(kind):
    x, settings = randn(2), kind(kind(4.0))
    model = ingot.compile(lambda x, settings: x / settings.scale.scale, (x, settings))
    assert_close(ingot.load(model.to_bytes())(x, kind(kind(4.0))), x / 4)
    settings.scale.scale = 2.0
    with pytest.raises(ingot.BadInputError, match=r"scale=4\.0"):
        model(x, settings)


def test_a_large_constant_object_is_compared_in_full_but_not_stored():
    x, settings = randn(2), Settings(list(range(5000)))
    model = ingot.compile(lambda x, settings: x * settings.scale[-1], (x, settings))
    assert b"4998, 4999" not in model.to_bytes()
    assert_close(model(x, settings), x * 4999)
    settings.scale[-1] = 0
    with pytest.raises(ingot.BadInputError, match="compiled as the constant"):
        model(x, settings)
