"""The reference of rules, faults, scenarios, profiles and clients, made from the registries."""

from collections.abc import Callable, Iterator
from inspect import cleandoc

from stream_harness.model.errors import UsageError, unknown
from stream_harness.rules.judge import all_rules

Table = list[tuple[str, ...]]


def _rules() -> Table:
    rows = [(rule.name, rule.side, rule.level, rule.holds) for rule in all_rules().values()]
    return [("Rule", "Judges", "Level", "Holds that"), *rows]


def _faults() -> Table:
    from stream_harness.faults.registry import AIM_KEYS, FAULTS

    rows = [
        (
            name,
            ", ".join(key for key in fault.__struct_fields__ if key not in AIM_KEYS),
            cleandoc(fault.__doc__ or "").partition("\n")[0],
        )
        for name, fault in FAULTS.items()
    ]
    return [("Fault", "Keys", "Does"), *rows]


def _scenarios() -> Table:
    from stream_harness.engine.scenarios import load_variations

    about = {variation.scenario.name: variation.scenario.about for variation in load_variations(())}
    return [("Scenario", "About"), *about.items()]


def _profiles() -> Table:
    from stream_harness.protocols.registry import Profiles

    return [("Profile", "Is"), *((profile.name, profile.summary) for profile in Profiles())]


def _clients() -> Table:
    from stream_harness.peers.drivers.builtin import CLIENTS

    rows = [(name, client.description) for name, client in CLIENTS.items()]
    return [("Client", "Is"), ("reference", "Our own client, correct in every profile"), *rows]


TABLES: dict[str, Callable[[], Table]] = {
    "rules": _rules,
    "faults": _faults,
    "scenarios": _scenarios,
    "profiles": _profiles,
    "clients": _clients,
}


def explanation(word: str) -> Iterator[str]:
    """Of a rule, given by its name or by a finding's id, or of a fault."""
    from stream_harness.faults.registry import FAULTS

    rules, name = all_rules(), word.partition("/")[0]
    if rule := rules.get(name):
        yield f"{rule.name} (judges: {rule.side}; level: {rule.level})"
        yield from (rule.holds, f"Why it matters: {rule.why}", f"The usual fix: {rule.mend}")
    elif fault := FAULTS.get(name):
        yield from (name, cleandoc(fault.__doc__ or ""))
        yield from (f"  {key}: {meaning}" for key, meaning in keys_of(fault))
    else:
        raise UsageError(unknown("rule or fault", name, [*rules, *FAULTS]))


def keys_of(fault: type) -> Iterator[tuple[str, str]]:
    """Each key of a fault, with its meaning, its words and its default."""
    from msgspec.json import schema

    [definition] = schema(fault)["$defs"].values()
    for key, rules in definition["properties"].items():
        options = [rules, *rules.get("anyOf", ())]
        meaning = next((option["description"] for option in options if "description" in option), "")
        words = [str(word) for option in options for word in option.get("enum", ())]
        meaning += f": {', '.join(words)}" if len(words) > 1 else ""
        default = rules.get("default")
        is_unset = default is None or default is False
        yield key, meaning + ("" if is_unset else f" (default {default})")
