"""Decides which strings of a JSON document are message text, and replaces them."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Literal

from stream_harness.captures.json_text import Container, Leaf, leaves, rewritten, unescaped
from stream_harness.captures.scrub_characters import ScrubCharacters
from stream_harness.model.jsonvalue import UNREADABLE, parse

# Under these keys any string is kept, since other places repeat it as a key or an SSE field.
_ADDRESS = re.compile(
    r"(.*_)?(ids?|ns)|.*[a-z]Ids?|namespaces?|path|nodes?|triggers|channels"
    r"|(graph|tool|node)_name|langgraph_\w+|stream_modes?|cursor|since|starting_after"
)
# Under these, only a word is. Outside ASCII, a whole sentence may have no space.
_KEYWORD = re.compile(
    r"(.*_)?(type|version|mode|strategy|timestamp|at)|event|method|role|status|object|jsonrpc|model"
    r"|\w+_reason|code|source|chunk_position|ts|on_\w+|if_\w+|thread|run|assistant|next"
)
_WORD = re.compile(r"[\w.:/|+-]{0,80}", re.ASCII)
# With one of these beside it, a `name` names a tool, a task or a channel, not a person.
_NAMED_THING = frozenset({"type", "args", "arguments", "payload", "triggers", "result", "path"})
_ARGUMENTS = ("args", "arguments", "partial_json")
_TOOL_USE = frozenset({"tool_name", "tool_call_id", "name"})
_HEX_ID = re.compile(r"\b([0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12})\b")
_SHORTEST_COMPARED = 4


def is_structure(key: str, text: str) -> bool:
    return bool(_ADDRESS.fullmatch(key) or (_KEYWORD.fullmatch(key) and _WORD.fullmatch(text)))


def _role(leaf: Leaf) -> Literal["structure", "text", "fragment"]:
    for container in leaf.container.ancestry():
        beside = container.parent.members if container.parent else {}
        if container.key in _ARGUMENTS or (container.key == "input" and _TOOL_USE & beside.keys()):
            return "text"
    if leaf.key in _ARGUMENTS:
        return "fragment"
    if leaf.key == "name":
        return "structure" if _NAMED_THING & leaf.container.members.keys() else "text"
    return "structure" if is_structure(leaf.key, leaf.raw) else "text"


@dataclass
class _Chain:
    """The fragments of one tool call's arguments, each under what identifies it."""

    fragments: dict[Hashable, str] = field(default_factory=dict)
    first: str = ""
    depth: int = 0

    def is_restarted_by(self, fragment: str) -> bool:
        """New arguments begin, or these are sent again from their start."""
        if not fragment.startswith("{"):
            return False
        resent = len(self.fragments) == 1 and fragment.startswith(self.first)
        return resent or not self.first.startswith("{") or (self.depth <= 0 and self.is_whole())

    def add(self, identity: Hashable, fragment: str) -> None:
        if identity not in self.fragments:
            self.first = self.first or fragment.lstrip()
            self.fragments[identity] = fragment
            self.depth += fragment.count("{") - fragment.count("}")

    def is_whole(self) -> bool:
        text = "".join(self.fragments.values())
        return text.rstrip().endswith("}") and parse(text) is not UNREADABLE


class TextScrubber:
    """Is shown every document with `study`, then `settle`s, then gives each back `scrubbed`.

    A document's `identity` is the same for every copy of one event. Its `reader` is the
    connection that carried it.
    """

    def __init__(self) -> None:
        self._characters = ScrubCharacters()
        self._counts: Counter[str] = Counter()
        self._by_id: defaultdict[Hashable, dict[str, None]] = defaultdict(dict)
        self._finished_texts: dict[str, None] = {}
        self._deltas: defaultdict[Hashable, list[str]] = defaultdict(list)
        self._open_chains: dict[Hashable, _Chain] = {}
        self._chains: list[_Chain] = []
        self._fragments: dict[Hashable, str] = {}

    def study(self, document: str, reader: Hashable, id: str | None, serial: int) -> str:
        root, found = leaves(document)
        texts, is_delta = [], False
        for place, leaf in enumerate(found):
            role, text = _role(leaf), unescaped(leaf.raw)
            if role == "fragment":
                slot = _slot(leaf, found)
                identity = _identity(root, id, serial), place, text
                # A call that is resumed midway is whole only across its connections.
                for owner in (reader, None) if identity[0] != serial else (reader,):
                    self._chain((owner, slot), text).add(identity, text)
            if role != "structure":
                texts.append(text)
                self._counts.update(text)
                if "delta" in (leaf.key, leaf.container.key):
                    is_delta = True
                    self._deltas[reader].append(text)
                elif len(text) >= _SHORTEST_COMPARED:
                    self._finished_texts[text] = None
        if not is_delta and (deltas := self._deltas.pop(reader, None)):
            self._finished_texts["".join(deltas)] = None
        if (event := _identity(root, id, serial)) != serial:
            self._by_id[event]["\0".join(texts)] = None
        return document

    def settle(self) -> None:
        self._characters.tell_apart([*self._by_id.values(), self._finished_texts], self._counts)
        # What a whole chain says of a fragment overrules what a broken one does.
        for chain in sorted(self._chains, key=lambda c: (c.is_whole(), c.first.startswith("{"))):
            whole, start = self._arguments("".join(chain.fragments.values())), 0
            for identity, fragment in chain.fragments.items():
                self._fragments[identity] = whole[start : start + len(fragment)]
                start += len(fragment)

    def scrubbed(self, document: str, reader: Hashable, id: str | None, serial: int) -> str:
        root, found = leaves(document)
        places = {leaf.start: place for place, leaf in enumerate(found)}

        def change(leaf: Leaf, text: str) -> str:
            role = _role(leaf)
            if role == "fragment":
                return self._fragments[_identity(root, id, serial), places[leaf.start], text]
            if role == "text" and leaf.key in ("error", "message"):
                # An error can name the interrupt or the run that it is about.
                parts = _HEX_ID.split(text)
                parts[::2] = map(self.filler, parts[::2])
                return "".join(parts)
            return text if role == "structure" else self.filler(text)

        return rewritten(document, found, change)

    def filler(self, text: str) -> str:
        return text.translate(self._characters)

    def _chain(self, slot: Hashable, fragment: str) -> _Chain:
        chain = self._open_chains.get(slot)
        if chain is None or chain.is_restarted_by(fragment):
            chain = self._open_chains[slot] = _Chain()
            self._chains.append(chain)
        return chain

    def _arguments(self, text: str) -> str:
        if not text.lstrip().startswith("{"):
            return self.filler(text)
        return rewritten(text, leaves(text)[1], lambda leaf, old: self.filler(old))


def _identity(root: Container, id: str | None, serial: int) -> Hashable:
    return root.members.get("event_id") or id or serial


def _slot(leaf: Leaf, found: list[Leaf]) -> Hashable:
    """Where a fragment belongs: calls are streamed side by side, each under an index."""
    indexes = (container.members.get("index") for container in leaf.container.ancestry())
    namespace = tuple(other.raw for other in found[:16] if other.key == "namespace")
    return namespace, leaf.key, next(filter(None, indexes), None)
