"""Replaces the keys, strings and numbers of JSON documents, except those that a profile needs."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cache
from operator import call
from sys import intern

from stream_harness.captures.json_text import KEY, Splitter, respelled, split, unescaped, unquoted
from stream_harness.captures.scrub_characters import ScrubCharacters
from stream_harness.captures.scrub_layout import COMMON_KEYS, Layout, Role
from stream_harness.captures.scrub_names import NameStandIns
from stream_harness.model.jsonvalue import UNREADABLE, parse
from stream_harness.model.needs import Needs

_LITERALS = ("true", "false", "null")
_KIND = re.compile(r"[a-z_.-]{1,48}|[A-Z_]{1,48}")
# A field of a needed name may be the application's own, but no protocol puts these in one.
_PERSONAL = re.compile(r"[@\s]")
_HEX_ID = re.compile(r"\b([0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12})\b")
_SHORTEST_COMPARED = 4

_Change = Callable[[str], str]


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

    A document's identity is the same for every copy of one event. Its `reader` is the connection
    that carried it.
    """

    def __init__(self, needs: Needs) -> None:
        self.stand_ins = NameStandIns(COMMON_KEYS | needs.words | needs.values | needs.texts)
        self._characters = ScrubCharacters()
        self._split = Splitter().split
        self._layout = cache(lambda stretches, in_pieces: Layout(stretches, needs, in_pieces))
        self._in_pieces = [(key, kind and f'"{kind}"') for key, kind in sorted(needs.fragments)]
        self._text = cache(lambda value: unescaped(unquoted(value)[1]))
        self._plan = cache(self._plan_for)
        self._changes: dict[Role, _Change] = {
            "needed": self._needed,
            "kind": self._for_values(self._kind),
            "name": self._for_values(self.stand_ins.name),
            "text": self._for_values(self.filler),
            "error": self._for_values(self._error),
            "fragment": self._for_values(self.filler),
        }
        self._documents: deque[tuple[Layout, tuple[str, ...], Hashable]] = deque()
        self._needed_values: set[str] = set()
        # The first texts under each id, and all of them where they differ.
        self._first_by_id: dict[Hashable, str] = {}
        self._by_id: dict[Hashable, dict[str, None]] = {}
        self._finished_texts: dict[str, None] = {}
        self._deltas: defaultdict[Hashable, list[str]] = defaultdict(list)
        self._open_chains: dict[Hashable, _Chain] = {}
        self._chains: list[_Chain] = []
        self._fragments: dict[Hashable, str] = {}

    def study(self, document: str, reader: Hashable, id: str | None) -> str:
        stretches, values = self._split(document)
        # The last value is empty, so it matches where any kind of event will do.
        in_pieces = tuple([key for key, kind in self._in_pieces if kind in values])
        layout = self._layout(stretches, in_pieces)
        if layout.event_id is not None:
            id = values[layout.event_id]
        identity = id or len(self._documents)
        # Most values come again and again, and are kept once.
        self._documents.append((layout, tuple(map(intern, values)), identity))
        self._needed_values.update([values[at] for at in layout.needed])
        texts = {at: self._text(values[at]) for at in layout.texts if values[at][:1] == '"'}
        for at, text in texts.items():
            if at in layout.deltas:
                self._deltas[reader].append(text)
            elif len(text) >= _SHORTEST_COMPARED:
                self._finished_texts[text] = None
            if at in layout.fragments:
                key, parts = layout.fragments[at]
                slot = key, *(values[part] for part in parts)
                # A call that is resumed midway is whole only across its connections.
                for owner in (reader, None) if id else (reader,):
                    self._chain((owner, slot), text).add((identity, at, text), text)
        if not layout.deltas and (deltas := self._deltas.pop(reader, None)):
            self._finished_texts["".join(deltas)] = None
        if id:
            joined = "\0".join(texts.values())
            if (first := self._first_by_id.setdefault(id, joined)) != joined:
                self._by_id.setdefault(id, {first: None})[joined] = None
        return document

    def settle(self) -> None:
        strings = (value for value in self._needed_values if value.startswith('"'))
        self.stand_ins.keep(*(unescaped(s.strip('"')) for s in strings if not _PERSONAL.search(s)))
        groups = [self._by_id[id] for id in self._first_by_id if id in self._by_id]
        groups.append(self._finished_texts)
        counts = Counter("".join(text for texts in groups for text in texts))
        self._characters.tell_apart(groups, counts)
        # What a whole chain says of a fragment overrules what a broken one does.
        for chain in sorted(self._chains, key=lambda c: (c.is_whole(), c.first.startswith("{"))):
            whole, start = self._arguments("".join(chain.fragments.values())), 0
            for identity, fragment in chain.fragments.items():
                self._fragments[identity] = whole[start : start + len(fragment)]
                start += len(fragment)

    def scrubbed(self, document: str, reader: Hashable, id: str | None) -> str:
        """Documents must come in the order in which they were studied."""
        layout, values, identity = self._documents.popleft()
        template, changes = self._plan(layout)
        changed = list(map(call, changes, values))
        for at in layout.fragments:
            opening, spelled, closing = unquoted(values[at])
            if opening:
                fragment = self._fragments[identity, at, unescaped(spelled)]
                changed[at] = opening + respelled(spelled, fragment) + closing
        return template % tuple(changed)

    def filler(self, text: str) -> str:
        return text.translate(self._characters)

    def _plan_for(self, layout: Layout) -> tuple[str, list[_Change]]:
        """The layout with its keys scrubbed and `%s` for each value, and what changes each."""
        stretches = (self._keys(stretch).replace("%", "%%") for stretch in layout.stretches)
        return "%s".join(stretches) + "%s", [self._changes[role] for role in layout.roles]

    def _keys(self, stretch: str) -> str:
        return KEY.sub(lambda key: self._changes["name"](key[0]), stretch)

    def _for_values(self, change: _Change) -> _Change:
        """Makes a change of plain text into one of a value as JSON spells it."""

        @cache
        def changed(value: str) -> str:
            opening, spelled, closing = unquoted(value)
            if opening:
                return opening + respelled(spelled, change(unescaped(spelled))) + closing
            if any(literal.startswith(value) for literal in _LITERALS):
                return value
            return self.stand_ins.number(value) or self.filler(value)

        return changed

    def _needed(self, value: str) -> str:
        return self._changes["name"](value) if _PERSONAL.search(value) else value

    def _kind(self, text: str) -> str:
        return text if _KIND.fullmatch(text) else self.stand_ins.name(text)

    def _error(self, text: str) -> str:
        """An error can be a word of the protocol, or name the run that it is about."""
        if "_" in text and self.stand_ins.is_kept(text):
            return text
        parts = _HEX_ID.split(text)
        parts[::2] = map(self.filler, parts[::2])
        return "".join(parts)

    def _chain(self, slot: Hashable, fragment: str) -> _Chain:
        chain = self._open_chains.get(slot)
        if chain is None or chain.is_restarted_by(fragment):
            chain = self._open_chains[slot] = _Chain()
            self._chains.append(chain)
        return chain

    def _arguments(self, text: str) -> str:
        if not text.lstrip().startswith("{"):
            return self.filler(text)
        stretches, values = split(text)
        pairs = zip(map(self._keys, stretches), map(self._changes["text"], values), strict=True)
        return "".join(stretch + value for stretch, value in pairs)
