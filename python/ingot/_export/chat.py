"""Reduces a chat template to the text between turns, which src/tasks/text/chat_template.h joins."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

from ingot.errors import UnsupportedError, warn


class Turn(NamedTuple):
    role: str
    text: str
    media_count: int = 0


Render = Callable[[list[Turn]], str]

# Conversations, by the initials of their roles. A template must reduce for the first. Each of the
# others is allowed only if what it needs agrees with what is known already.
_SHAPES = (("u",), ("uau", "uauau"), ("su", "suau"), ("uu", "uauu"), ("au", "auau"), ("sau",))
_ROLES = {"s": "system", "u": "user", "a": "assistant"}
# Reasoning models' templates drop an earlier reply up to this, and then any of some characters.
_THOUGHT_END = "</think>"
_AFTER_THOUGHT = ("", "\n", " \t\r\n")
_NEEDS = ("a single message", "earlier turns", "a system message")


def jinja_renderer(owner: Any, media_type: str | None = None) -> Render:
    """`owner` is a tokenizer, or a processor, whose messages are lists of parts."""

    def content(turn: Turn) -> Any:
        if media_type is None:
            return turn.text
        media = [{"type": media_type} for _ in range(turn.media_count)]
        return [*media, {"type": "text", "text": turn.text}]

    def render(turns: list[Turn]) -> str:
        messages = [{"role": turn.role, "content": content(turn)} for turn in turns]
        return str(owner.apply_chat_template(messages, tokenize=False, add_generation_prompt=True))

    return render


@dataclass
class _Reduced:
    joints: dict[str, str]
    trimmed: set[str]
    space_trimmed: set[str]  # roles that lose only the spaces at their end
    media: str = ""
    after_media: str = ""
    thought_end: str = ""
    after_thought: str = ""

    @property
    def has_earlier_turns(self) -> bool:
        return {"user assistant", "assistant user"} <= self.joints.keys()

    def render(self, turns: list[Turn]) -> str:
        text, previous = "", "start"
        for role, content, media_count in turns:
            joint = self.joints[f"{previous} {role}"]
            place = max(len(joint) - len(self.after_media), 0)
            text += joint[:place] + self.media * media_count + joint[place:]
            if role == "assistant" and self.thought_end and self.thought_end in content:
                content = content.rpartition(self.thought_end)[2].lstrip(self.after_thought)
            content = content.rstrip(" ") if role in self.space_trimmed else content
            text += content.strip() if role in self.trimmed else content
            previous = role
        return text + self.joints[f"{previous} end"]


def reduce(render: Render, has_media: bool = False) -> dict[str, Any]:
    known = _Reduced({}, set(), set())
    for index, shapes in enumerate(_SHAPES):
        try:
            known = _extended(known, render, shapes)
        except _Irreducible as problem:
            if index == 0:
                raise _refusal(str(problem)) from None
            if index < len(_NEEDS) and not isinstance(problem, _Rejected):
                warn(f"the file will refuse {_NEEDS[index]}, as the chat template {problem}")
    if known.has_earlier_turns:
        known = _with_thoughts(known, render)
    if has_media:
        _add_media(known, render)
    return {name: sorted(x) if isinstance(x, set) else x for name, x in asdict(known).items()}


class _Irreducible(Exception):
    pass


class _Rejected(_Irreducible):
    """The template itself does not take such a conversation."""


def _refusal(problem: str) -> UnsupportedError:
    return UnsupportedError(
        f"the chat template {problem}. With --no-chat-template the file takes prompts as they are"
    )


def _conversation(shape: str, form: str = "{}") -> list[Turn]:
    return [Turn(_ROLES[initial], form.format(f"qz{i}Zq")) for i, initial in enumerate(shape)]


def _rendered(render: Render, turns: list[Turn]) -> str:
    try:
        return render(turns)
    except Exception as error:
        raise _Rejected(f"fails: {error}") from None


def _extended(known: _Reduced, render: Render, shapes: tuple[str, ...]) -> _Reduced:
    found = copy.deepcopy(known)
    turns = _conversation(shapes[0])
    rest, previous = _rendered(render, turns), "start"
    spaced = _rendered(render, _conversation(shapes[0], " {} "))
    for role, text, _ in turns:
        if rest.count(text) != 1:
            raise _Irreducible(f"drops, repeats, moves or rewrites a '{role}' message")
        joint, _, rest = rest.partition(text)
        found.joints.setdefault(f"{previous} {role}", joint)
        if f"{joint} {text} " not in spaced and f"{previous} {role}" not in known.joints:
            (found.space_trimmed if f"{joint} {text}" in spaced else found.trimmed).add(role)
        previous = role
    found.joints.setdefault(f"{previous} end", rest)

    for shape in shapes:
        for form in ("{}", ' \n"{}" <&>\\é\n\nb\t '):
            sample = _conversation(shape, form)
            try:
                is_same = found.render(sample) == _rendered(render, sample)
            except KeyError:
                continue  # a part of it has been refused already
            if not is_same:
                raise _Irreducible("writes text that depends on more than the roles either side")
    return found


def _with_thoughts(known: _Reduced, render: Render) -> _Reduced:
    reply = f"<think>\na\n{_THOUGHT_END}\n\n b"
    turns = [Turn("user", "c"), Turn("assistant", reply), Turn("user", "d")]
    dropping = (replace(known, thought_end=_THOUGHT_END, after_thought=x) for x in _AFTER_THOUGHT)
    for candidate in (known, *dropping):
        if candidate.render(turns) == render(turns):
            return candidate
    warn("the chat template rewrites the reasoning in earlier replies, and the file will not")
    return known


def _add_media(known: _Reduced, render: Render) -> None:
    [(role, text, _)] = _conversation("u")
    try:
        bare, single = (_rendered(render, [Turn(role, text, count)]) for count in (0, 1))
        joint, with_media = known.joints["start user"], single.partition(text)[0]
        place = len(os.path.commonprefix([joint, with_media]))  # noqa: RUF071
        known.media = with_media[place : place + len(single) - len(bare)]
        known.after_media = joint[place:]
        samples = [[Turn(role, text, 2)]]
        if known.has_earlier_turns:
            samples.append([Turn(role, "a", 1), Turn("assistant", "b"), Turn(role, "c", 1)])
        if not known.media or any(known.render(each) != render(each) for each in samples):
            raise _Irreducible("does not put the same text before a message for each attachment")
    except _Irreducible as problem:
        raise _refusal(str(problem)) from None
