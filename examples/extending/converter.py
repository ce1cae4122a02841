"""Compiles an operator of your own, by saying what it does in operators that Ingot has."""

import ingot
import torch


@torch.library.custom_op("example::soft_shrink", mutates_args=())
def soft_shrink(x: torch.Tensor, threshold: float) -> torch.Tensor:
    values = x.detach().cpu().numpy()  # code that no tracer can see into
    return torch.from_numpy(values - values.clip(-threshold, threshold)).to(x.device)


@soft_shrink.register_fake
def _(x: torch.Tensor, threshold: float) -> torch.Tensor:
    return torch.empty_like(x)


def convert_soft_shrink(x: torch.Tensor, threshold: float) -> torch.Tensor:
    return x - x.clamp(-threshold, threshold)


def denoise(x: torch.Tensor) -> torch.Tensor:
    return soft_shrink(x * 2, 0.5) + 1


if __name__ == "__main__":
    x = torch.randn(4, 8)
    model = ingot.compile(
        denoise,
        (x,),
        converters={"example::soft_shrink": convert_soft_shrink},
        require_full_compilation=True,
    )
    torch.testing.assert_close(model(x), denoise(x))
    print(model.report)
