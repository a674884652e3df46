"""The YAML that users write: version 1.2, where `no`, `on` and `12:30` are text.

PyYAML parses it, and yamlcore supplies the types of YAML 1.2's core schema.
"""

import re
from typing import Any

import yaml
import yamlcore

_TAG = "tag:yaml.org,2002:"
_TEXT = _TAG + "str"
_LEADING_ZERO = re.compile(r"[-+]?0\d+")
_YAML_1_1: Any = yaml.resolver.Resolver()


class Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    yaml_implicit_resolvers = yamlcore.CoreLoader.yaml_implicit_resolvers
    inf_value, nan_value = float("inf"), float("nan")

    def resolve(self, kind: type[yaml.Node], value: Any, implicit: Any) -> str:
        is_plain = kind is yaml.ScalarNode and implicit[0]
        # A postal code or an id would lose its zeros as a number.
        if is_plain and _LEADING_ZERO.fullmatch(value):
            return _TEXT
        return str(super().resolve(kind, value, implicit))

    def construct_mapping(self, node: yaml.Node, deep: bool = False) -> Any:
        seen: set[str] = set()
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
            if not isinstance(key, yaml.ScalarNode):
                continue
            if key.value in seen:
                problem = f"the key {key.value!r} is given twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(key.value)
        return super().construct_mapping(node, deep)

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        """`<<: *anchor` is not part of YAML 1.2, but people expect it."""
        for key, _ in node.value:
            if key.value == "<<" and not key.style:
                key.tag = _TAG + "merge"
        super().flatten_mapping(node)


for _name in ("int", "float"):
    Loader.add_constructor(_TAG + _name, yamlcore.CoreLoader.yaml_constructors[_TAG + _name])
Loader.add_constructor(_TAG + "timestamp", lambda loader, node: node.value)


class Format1Loader(Loader):
    """Release 0.1.0 wrote the texts `1e3` and `0o17` without quotes, as YAML 1.1 allows."""

    def resolve(self, kind: type[yaml.Node], value: Any, implicit: Any) -> str:
        if _YAML_1_1.resolve(kind, value, implicit) == _TEXT:
            return _TEXT
        return super().resolve(kind, value, implicit)


class Dumper(yaml.SafeDumper):
    """Quotes any text that either version of YAML would read as something else."""


for _first, _resolvers in yamlcore.CoreLoader.yaml_implicit_resolvers.items():
    for _tag, _pattern in _resolvers:
        Dumper.add_implicit_resolver(_tag, _pattern, [_first])
