"""What a protocol has to read in a trace. Redaction and scrubbing hide the rest."""

from collections.abc import Iterable

from msgspec import Struct


class Needs(Struct, frozen=True):
    """A value that is only compared with others is not needed, since equal ones stay equal."""

    # Request and response headers, in lower case.
    headers: frozenset[str] = frozenset()
    query: frozenset[str] = frozenset()
    # Patterns for the part of a URL's path from which on its ids are read.
    paths: frozenset[str] = frozenset()
    # Dotted paths in a request's body or a WebSocket command, without the indexes of lists.
    body: frozenset[str] = frozenset()
    # The rest is for scrubbing, and names fields of an event's data, at any depth.
    # Fields whose values are read, such as a kind or a sequence number.
    values: frozenset[str] = frozenset()
    # Fields that are looked up by name, and literal words that values are compared with.
    words: frozenset[str] = frozenset()
    # Fields that hold a finished text, which its deltas must add up to.
    texts: frozenset[str] = frozenset()
    # Fields whose pieces must add up to JSON, each with the kind of event in which, or "" for all.
    fragments: frozenset[tuple[str, str]] = frozenset()


def together(several: Iterable[Needs]) -> Needs:
    several = list(several)
    return Needs(
        *(
            frozenset().union(*(getattr(needs, field) for needs in several))
            for field in Needs.__struct_fields__
        )
    )


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())
