"""How tensors nest in a method's arguments and results.

The stored form is PyTorch's serialised TreeSpec with more kinds of node, for constants, numbers and
objects. Reading it needs no PyTorch, and imports nothing that a file names.
"""

from __future__ import annotations

import collections
import dataclasses
import enum
import functools
import json
import sys
import types
from collections.abc import Callable, Container, Iterator, Mapping
from typing import Any

from ingot.errors import BadInputError, UnsupportedError

LEAF = None
TUPLE, LIST, DICT = "builtins.tuple", "builtins.list", "builtins.dict"
CONSTANT, OBJECT = "ingot.constant", "ingot.object"
NUMBER = "ingot.number"  # a Python number; its one child is a tensor that holds it

# Classes and constants by their stored names. It lets a model that was compiled in this process
# return what no module exports, such as an instance of a local class.
Known = dict[str, Any]

_TEXT_LIMIT = 400  # of a constant object in a file; a hash stands for the rest


class Record(collections.OrderedDict[str, Any]):
    """Stands in for a result whose class has not been imported: use keys, attributes or indices."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, (int, slice)):
            return tuple(self.values())[key]
        return super().__getitem__(key)


@dataclasses.dataclass(frozen=True)
class Structure:
    kind: str | None
    # A dict's keys, a constant's encoding, or an object's "type", "keys" and "form".
    context: Any = None
    children: tuple[Structure, ...] = ()

    def flatten(
        self, value: Any, path: str, leaves: list[Any], ordered: Container[str] = ()
    ) -> None:
        """Appends the leaves of `value`, which must nest in this way and hold these constants.

        `ordered` has the paths of the mappings whose keys must also come in this order.
        """
        if self.kind in (LEAF, NUMBER):
            leaves.append(value)
        elif self.kind == CONSTANT:
            if not same_constant(value, self.context):
                raise BadInputError(
                    f"{path} was compiled as the constant {show_constant(self.context)}, "
                    f"got {show(value)}"
                )
        else:
            parts = self._parts(value, path)
            if path in ordered and isinstance(value, Mapping):
                check_order(path, self.keys(), list(value))
            for child, key, part in zip(self.children, self.keys(), parts, strict=True):
                child.flatten(part, f"{path}[{key!r}]", leaves, ordered)

    def keys(self) -> list[Any]:
        if self.kind in (DICT, OBJECT):
            return list(self.context if self.kind == DICT else self.context["keys"])
        return list(range(len(self.children)))

    def _parts(self, value: Any, path: str) -> list[Any]:
        keys = self.keys()
        if self.kind in (TUPLE, LIST) or (self.kind == OBJECT and isinstance(value, tuple)):
            if isinstance(value, (tuple, list)) and len(value) == len(keys):
                return list(value)
            raise BadInputError(f"{path}: expected a sequence of {len(keys)}, got {show(value)}")
        fields = value if self.kind == DICT or isinstance(value, Mapping) else _fields(value)
        if not isinstance(fields, Mapping) or fields.keys() != set(keys):
            raise BadInputError(f"{path}: expected the keys {keys}, got {show(value)}")
        return [fields[key] for key in keys]

    def mappings(self, path: str) -> Iterator[tuple[str, Structure]]:
        """Those whose keys could come in another order, with their paths as `flatten` has them."""
        is_mapping = self.kind == DICT or (
            self.kind == OBJECT and self.context["form"] == "mapping"
        )
        if is_mapping and len(self.children) > 1:
            yield path, self
        for child, key in zip(self.children, self.keys(), strict=True):
            yield from child.mappings(f"{path}[{key!r}]")

    def unflatten(self, leaves: Iterator[Any], known: Known, rotated: Container[int] = ()) -> Any:
        """`rotated` has the ids of the mappings whose first key is to come last."""
        if self.kind is LEAF:
            return next(leaves)
        if self.kind == CONSTANT:
            return decode_constant(self.context, known)
        parts = [child.unflatten(leaves, known, rotated) for child in self.children]
        if self.kind == NUMBER:
            return parts[0].item() if hasattr(parts[0], "item") else parts[0]
        if self.kind in (TUPLE, LIST):
            return tuple(parts) if self.kind == TUPLE else parts
        fields = dict(zip(self.keys(), parts, strict=True))
        if id(self) in rotated:
            fields[self.keys()[0]] = fields.pop(self.keys()[0])
        return fields if self.kind == DICT else _make_object(self.context, fields, known)

    def paths(self, path: str) -> list[str]:
        """A name for each leaf."""
        if self.kind in (LEAF, NUMBER):
            return [path]
        pairs = zip(self.children, self.keys(), strict=True)
        return [name for child, key in pairs for name in child.paths(f"{path}_{key}")]

    def dumps(self) -> str:
        return json.dumps([1, self._to_json()])

    def _to_json(self) -> dict[str, Any]:
        context = None if self.kind is LEAF else json.dumps(self.context)
        children = [child._to_json() for child in self.children]
        return {"type": self.kind, "context": context, "children_spec": children}


def check_order(path: str, expected: list[Any], given: list[Any]) -> None:
    if given != expected:
        raise BadInputError(
            f"{path}: the model depends on the order of the keys, and was compiled for "
            f"{expected}, got {given}"
        )


def describe(
    value: Any, is_leaf: Callable[[Any], bool], leaves: list[Any], known: Known
) -> Structure:
    """Finds how `value` nests, and appends its leaves."""
    open_objects: set[int] = set()

    def visit(value: Any) -> Structure:
        if is_leaf(value):
            leaves.append(value)
            is_number = type(value).__name__ in ("int", "SymInt")
            return Structure(NUMBER, None, (Structure(LEAF),)) if is_number else Structure(LEAF)
        if type(value) in (tuple, list):
            return Structure(
                TUPLE if type(value) is tuple else LIST, None, tuple(map(visit, value))
            )
        if type(value) is dict:
            keys = [_hashable(_plain_key(key)) for key in value]
            return Structure(DICT, keys, tuple(map(visit, value.values())))
        if id(value) not in open_objects and (opened := _open_object(value)):
            form, fields = opened
            open_objects.add(id(value))
            count = len(leaves)
            children = tuple(map(visit, fields.values()))
            open_objects.remove(id(value))
            if len(leaves) > count or form != "attributes" or dataclasses.is_dataclass(value):
                name = _remember(type(value), known)
                keys = [_plain_key(key) for key in fields]
                return Structure(OBJECT, {"type": name, "form": form, "keys": keys}, children)
        return Structure(CONSTANT, encode_constant(value, known))

    return visit(value)


def loads(text: str, leaves: list[Structure], namedtuples: Mapping[str, Any]) -> Structure:
    """Reads a serialised TreeSpec, putting `leaves` in the places of its own."""
    remaining = iter(leaves)

    def visit(node: dict[str, Any]) -> Structure:
        kind, context = node["type"], node["context"]
        if kind is LEAF:
            return next(remaining)
        children = tuple(map(visit, node["children_spec"]))
        if kind == "collections.namedtuple":
            keys = namedtuples.get(context) or [f"_{i}" for i in range(len(children))]
            return Structure(OBJECT, {"type": context, "form": "tuple", "keys": keys}, children)
        if kind == "collections.defaultdict":
            return Structure(DICT, context["dict_context"], children)
        if isinstance(context, str) and context[:1] in '[{"-0123456789ntf':
            context = json.loads(context)
        if kind in (TUPLE, LIST, CONSTANT, OBJECT, NUMBER):
            return Structure(kind, context, children)
        if kind == DICT:
            return Structure(DICT, [_hashable(key) for key in context], children)
        return _registered_class(kind, context, children)

    return visit(json.loads(text)[1])


def _registered_class(name: str, context: Any, children: tuple[Structure, ...]) -> Structure:
    """PyTorch stores a dict subclass's keys, and a dataclass's fields followed by its Nones."""
    if not isinstance(context, list):
        return Structure(TUPLE, None, children)
    form = "mapping"
    if len(context) == 2 and all(isinstance(names, list) for names in context):
        children += (Structure(CONSTANT),) * len(context[1])
        form, context = "attributes", context[0] + context[1]
    if len(context) != len(children):
        return Structure(TUPLE, None, children)
    return Structure(OBJECT, {"type": name, "form": form, "keys": context}, children)


def _hashable(key: Any) -> Any:
    return tuple(map(_hashable, key)) if isinstance(key, list) else key


def _plain_key(key: Any) -> Any:
    if isinstance(key, tuple):
        return [_plain_key(part) for part in key]
    if key is None or type(key) in (str, int, bool, float):
        return key
    raise UnsupportedError(f"a dict key must be a string, a number or a tuple of them, got {key!r}")


def _fields(value: Any) -> dict[str, Any] | None:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return getattr(value, "__dict__", None)


def slot_names(cls: type) -> list[str]:
    bases = [base for base in cls.__mro__ if "__slots__" in vars(base)]
    members = (member for base in bases for member in vars(base).items())
    return [name for name, member in members if isinstance(member, types.MemberDescriptorType)]


def is_record(value: Any) -> bool:
    """Whether its attributes are its value, which is not so for a path, a lock or a logger."""
    if isinstance(value, (type, enum.Enum)):
        return False
    if type(value).__name__ in ("SimpleNamespace", "Namespace", "UserDict", "UserList"):
        return True
    package = type(value).__module__.partition(".")[0]
    is_standard = package in sys.stdlib_module_names and package != "__main__"
    return not is_standard and (hasattr(value, "__dict__") or bool(slot_names(type(value))))


def _spell(value: Any) -> str:
    """A repr that shows an object's fields, where its own may show an address or only some."""
    # Each object is spelt once however many refer to it, and held so that its id stays its own.
    spelt: dict[int, tuple[Any, str]] = {}

    def visit(value: Any) -> str:
        if type(value) in (type(None), bool, int, float, str):
            return repr(value)
        if id(value) not in spelt:
            spelt[id(value)] = value, "..."
            parts = _spell_parts(value, visit)
            text = repr(value) if parts is None else _enclose(type(value), ", ".join(parts))
            spelt[id(value)] = value, text
        return spelt[id(value)][1]

    return visit(value)


def _spell_parts(value: Any, spell: Callable[[Any], str]) -> list[str] | None:
    if isinstance(value, Mapping):
        return [f"{spell(key)}: {spell(item)}" for key, item in value.items()]
    if isinstance(value, (tuple, list)):
        return [spell(item) for item in value]
    if isinstance(value, (set, frozenset)):
        return sorted(spell(item) for item in value)
    if not is_record(value) or hasattr(value, "__dlpack__") or _is_module(value):
        return None
    names = (name for name in slot_names(type(value)) if hasattr(value, name))
    fields = {name: getattr(value, name) for name in names} | getattr(value, "__dict__", {})
    if not fields and repr(value) != object.__repr__(value):
        return None  # an extension's class
    return [f"{name}={spell(fields[name])}" for name in sorted(fields)]


def _enclose(cls: type, text: str) -> str:
    if len(text) > _TEXT_LIMIT:
        import hashlib  # it loads OpenSSL, which takes megabytes

        digest = hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()
        text = f"{text[:_TEXT_LIMIT]}... {digest}"
    return f"<{cls.__qualname__} {text}>"


def _is_module(value: Any) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].nn.Module)


def _open_object(value: Any) -> tuple[str, Mapping[Any, Any]] | None:
    if isinstance(value, tuple) and (names := getattr(value, "__match_args__", None)):
        return "tuple", dict(zip(names, value, strict=True))
    if isinstance(value, (tuple, list)):
        return "sequence", dict(enumerate(value))
    if isinstance(value, Mapping):
        return "mapping", value
    if callable(value) or isinstance(value, (enum.Enum, type(sys))):
        return None
    fields = _fields(value)
    return None if fields is None else ("attributes", fields)


def _make_object(context: dict[str, Any], fields: dict[Any, Any], known: Known) -> Any:
    form, cls = context["form"], _find(context["type"], known)
    if not isinstance(cls, type):
        cls = type(None)
    if form == "sequence":
        return (cls if issubclass(cls, (tuple, list)) else tuple)(fields.values())
    if form == "tuple":
        if not issubclass(cls, tuple):
            cls = _namedtuple(tuple(fields))
        return getattr(cls, "_make", cls)(fields.values())
    if form == "mapping" and issubclass(cls, Mapping):
        if hasattr(cls, "__dataclass_fields__"):
            return cls(**fields)
        return cls(None, fields) if cls is collections.defaultdict else cls(fields)
    if form == "mapping" or cls is type(None):
        return Record(fields)
    instance: Any = object.__new__(cls)
    for name, value in fields.items():
        object.__setattr__(instance, name, value)
    return instance


@functools.cache
def _namedtuple(fields: tuple[str, ...]) -> type:
    return collections.namedtuple("Result", fields, rename=True)


def _remember(thing: Any, known: Known) -> str:
    name = f"{thing.__module__}.{thing.__qualname__}"
    known[name] = thing
    return name


def _find(name: str, known: Known) -> Any:
    if name in known:
        return known[name]
    parts = name.split(".")
    for split in range(len(parts) - 1, 0, -1):
        if (found := sys.modules.get(".".join(parts[:split]))) is not None:
            for part in parts[split:]:
                found = getattr(found, part, None)
            return found
    return None


def encode_constant(value: Any, known: Known) -> Any:
    if isinstance(value, enum.Enum):
        return {"enum": _remember(type(value), known), "member": value.name}
    if type(value).__module__ == "numpy" and getattr(value, "ndim", None) == 0:
        value = value.item()
    if value is None or isinstance(value, (bool, int, str)):
        return value
    if isinstance(value, float):
        return {"float": repr(value)}
    if isinstance(value, complex):
        return {"complex": [repr(value.real), repr(value.imag)]}
    if isinstance(value, type):
        return {"global": _remember(value, known)}
    if type(value).__module__ == "torch" and type(value).__name__ == "device":
        return {"device": str(value)}
    is_global = _find(repr(value), {}) is value  # such as torch.float32
    text = repr(value) if is_global else _spell(value)
    known[text] = value
    return {"global" if is_global else "repr": text}


def decode_constant(encoded: Any, known: Known) -> Any:
    match encoded:
        case {"float": text}:
            return float(text)
        case {"complex": [real, imaginary]}:
            return complex(float(real), float(imaginary))
        case {"enum": name, "member": member}:
            return getattr(_find(name, known), member, member)
        case {"device": name} if "torch" in sys.modules:
            return sys.modules["torch"].device(name)
        case {"global": name} | {"repr": name} | {"device": name}:
            found = _find(name, known)
            return name if found is None else found
    return encoded


def same_constant(value: Any, encoded: Any) -> bool:
    """Types count: 1, 1.0 and True promote differently."""
    if isinstance(encoded, dict) and "float" in encoded:
        encoded = {"float": repr(float(encoded["float"]))}
    if hasattr(value, "__dlpack__"):
        return False
    if isinstance(encoded, dict) and encoded.get("repr") == repr(value):
        return True  # all that an older file has of an object
    actual = encode_constant(value, {})
    return type(actual) is type(encoded) and bool(actual == encoded)


def show_constant(encoded: Any) -> str:
    return repr(decode_constant(encoded, {}))


def show(value: Any) -> str:
    """Describes a value for a message, never giving a tensor's contents."""
    if isinstance(value, Mapping):
        return f"the keys {list(value)}"
    if isinstance(value, (tuple, list)):
        return f"a {type(value).__name__} of {len(value)}"
    if value is None or isinstance(value, (bool, int, float, str, enum.Enum)):
        return f"{value!r:.80}"
    return f"a {type(value).__qualname__}"
