"""The commands of the `ingot` program that need PyTorch."""

from __future__ import annotations

import argparse
import json
import pkgutil
import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np

import ingot
from ingot import _native
from ingot._files import replacing

_SOURCE_HELP = "a .pt2 or TorchScript file, or package.module:name for a module or what makes one"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m ingot", description=__doc__)
    parser.add_argument("--version", action="version", version=ingot.__version__)
    commands = parser.add_subparsers(required=True, metavar="command")

    command = commands.add_parser("compile", help="compile a model into an .ingot file")
    command.set_defaults(run=_compile)
    command.add_argument("source", help=_SOURCE_HELP)
    command.add_argument("-o", "--output", required=True)
    command.add_argument(
        "--input",
        action="append",
        default=[],
        metavar="[NAME=]SHAPE[@DTYPE]",
        help="each input in order, as 1x3x224x224 or as MIN:OPT:MAX",
    )
    command.add_argument(
        "--calibration",
        action="append",
        metavar="FILE[,FILE...]",
        help="a batch of typical inputs, an .npy file for each",
    )
    command.add_argument("--metadata", metavar="FILE", help="a JSON object of assets by name")
    _add_compile_options(command)

    command = commands.add_parser("export", help="compile a language or speech model for a runner")
    command.set_defaults(run=_export)
    command.add_argument("source", help="a name on the Hugging Face hub, or a folder")
    command.add_argument("-o", "--output", required=True)
    command.add_argument("--context", type=int, help="the most tokens in a prompt and its reply")
    command.add_argument(
        "--no-chat-template", action="store_true", help="take prompts as they are, with no template"
    )
    _add_compile_options(command)

    command = commands.add_parser("run", help="run a file, with PyTorch for what it left to that")
    command.set_defaults(run=_run)
    _add_call_arguments(command)
    command.add_argument("--output", action="append", default=[], metavar="FILE.npy")

    command = commands.add_parser(
        "verify", help="compare a file with eager PyTorch, layer by layer"
    )
    command.set_defaults(run=_verify)
    _add_call_arguments(command)
    command.add_argument("source", help=_SOURCE_HELP + "; PyTorch loads it, so trust it as code")
    command.add_argument("--tolerance", type=float)

    command = commands.add_parser("check", help="check a file that leaves operators to PyTorch")
    command.set_defaults(run=_check)
    command.add_argument("model", help="an .ingot file")
    command.add_argument("--device")
    command.add_argument("--threads", type=int)
    command.add_argument("--atol", type=float)
    command.add_argument("--require-tests", action="store_true")
    command.add_argument("--calls", type=int, default=1000)
    command.add_argument("--sessions", type=int, default=4)
    command.add_argument("--max-p99-ms", type=float)
    command.add_argument("--json", action="store_true")
    return parser


def _add_compile_options(command: argparse.ArgumentParser) -> None:
    for option in _native.options():
        flag, dest = "--" + option.name.decode().replace("_", "-"), f"option_{option.name.decode()}"
        action: Any = "append" if option.is_list else "store"
        action = argparse.BooleanOptionalAction if option.is_flag else action
        metavar: Any = {} if option.is_flag else {"metavar": "VALUE"}
        text = option.help.decode().replace("%", "%%")
        command.add_argument(flag, dest=dest, action=action, help=text, **metavar)


def _add_call_arguments(command: argparse.ArgumentParser) -> None:
    command.add_argument("model", help="an .ingot file")
    command.add_argument("--input", action="append", default=[], metavar="FILE.npy")
    command.add_argument("--method")
    command.add_argument("--device")


def _source(text: str) -> Any:
    if ":" not in text or Path(text).exists():
        return text
    import torch

    try:
        found = pkgutil.resolve_name(text)
    except (ImportError, AttributeError, ValueError) as error:
        raise ingot.InvalidArgumentError(f"cannot find {text}: {error}") from None
    return found if isinstance(found, torch.nn.Module) else found().eval()


def _declared_input(text: str) -> ingot.Input:
    shapes, _, dtype = text.rpartition("=")[2].partition("@")
    try:
        found = [[int(size) for size in shape.split("x") if size] for shape in shapes.split(":")]
        low, best, high = found * 3 if len(found) == 1 else found
    except ValueError:
        raise ingot.InvalidArgumentError(
            f"--input takes a shape such as 1x3x224x224, or MIN:OPT:MAX, got {text!r}"
        ) from None
    return ingot.Input(min_shape=low, opt_shape=best, max_shape=high, dtype=dtype or None)


def _read(path: str, reader: Any) -> Any:
    try:
        with open(path, "rb") as file:
            return reader(file)
    except (ValueError, EOFError) as error:
        raise ingot.BadFileError(f"cannot read {path}: {error}") from None


def _compile_options(arguments: argparse.Namespace) -> dict[str, Any]:
    options = {
        name.removeprefix("option_"): value
        for name, value in vars(arguments).items()
        if name.startswith("option_") and value is not None
    }
    if str(options.get("threads")).isdigit():
        options["threads"] = int(options["threads"])
    return options


def _export(arguments: argparse.Namespace) -> int:
    if not (folder := Path(arguments.output).parent).is_dir():  # rather than after the slow part
        raise ingot.FileError(f"cannot write {arguments.output}: there is no folder {folder}")
    model = ingot.export(
        arguments.source,
        context=arguments.context,
        chat_template=not arguments.no_chat_template,
        **_compile_options(arguments),
    )
    model.save(arguments.output)
    print(model.report)
    return 0


def _compile(arguments: argparse.Namespace) -> int:
    options = _compile_options(arguments)
    metadata = _read(arguments.metadata, json.load) if arguments.metadata else None
    inputs = [*map(_declared_input, arguments.input)] or None
    if arguments.calibration:
        calls = (call.split(",") for call in arguments.calibration)
        options["calibration"] = ([_read(path, np.load) for path in call] for call in calls)
    model = ingot.compile(_source(arguments.source), inputs, metadata=metadata, **options)
    model.save(arguments.output)
    print(model.report)
    return 0


def _run(arguments: argparse.Namespace) -> int:
    model = ingot.load(arguments.model, device=arguments.device)
    for path in map(Path, arguments.output):
        if path.exists() and path.samefile(arguments.model):
            raise ingot.InvalidArgumentError(f"--output: {path} is the model, which would be lost")
    results = model.session().run_flat(
        arguments.method, [_read(p, np.load) for p in arguments.input]
    )
    if len(arguments.output) > len(results):
        raise ingot.InvalidArgumentError(
            f"the model has {len(results)} outputs, got {len(arguments.output)} --output flags"
        )
    for info, result in zip(model.outputs(arguments.method), results, strict=True):
        print(f"{info.name}: {result.dtype} {list(result.shape)}")
    for path, result in zip(arguments.output, results, strict=False):
        with replacing(path) as written, written.open("wb") as file:
            np.save(file, result)
    return 0


def _verify(arguments: argparse.Namespace) -> int:
    import torch

    from ingot._build import is_torchscript_file, load_torchscript

    model = ingot.load(arguments.model, device=arguments.device)
    module, kwargs = _source(arguments.source), None
    inputs = tuple(torch.from_numpy(_read(path, np.load)) for path in arguments.input)
    if isinstance(module, str) and is_torchscript_file(module):
        module = load_torchscript(module)
    elif isinstance(module, str):
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # they are about PyTorch's own reader
                module = torch.export.load(module)
        except Exception as error:
            raise ingot.BadFileError(f"PyTorch cannot load {module}: {error}") from None
        if not inputs and getattr(module, "example_inputs", None):
            inputs, kwargs = module.example_inputs
    result = ingot.verify(
        model, module, inputs, kwargs, method=arguments.method, tolerance=arguments.tolerance
    )
    print(result)
    return 0 if result else 1


def _check(arguments: argparse.Namespace) -> int:
    checks = ingot.Checks()
    try:
        model = ingot.load(
            arguments.model, device=arguments.device, threads=arguments.threads, rebuild="never"
        )
    except ingot.Error as error:
        checks["engine"] = ingot.Check("engine", "failed", str(error), {"code": error.code})
    else:
        checks["engine"] = ingot.Check("engine", "passed", f"an engine fits {model.device}", {})
        names = ("atol", "require_tests", "calls", "sessions", "max_p99_ms")
        checks.update(model.check(**{name: getattr(arguments, name) for name in names}))
    print(checks.to_json() if arguments.json else checks)
    return 0 if checks else 1


def main(argv: list[str] | None = None) -> int:
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda text, *_: print(f"warning: {text}", file=sys.stderr)
            arguments = _parser().parse_args(argv)
            return int(arguments.run(arguments))
    except (ingot.Error, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
