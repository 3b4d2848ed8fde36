"""Looking up a path, such as `ENERGY.Power.0`, in a decoded message. A path is names and indices joined by dots."""

from functools import cache
from typing import Any

NOT_FOUND: Any = object()  # This differs from None, which is a field that is there and null.
ITSELF = "."  # the path of the whole message, or of the whole item, for one that is a bare value


class Fields:
    """Looks up paths in several scopes, such as an item and the message around it. The first that has one counts."""

    def __init__(self, *scopes: object) -> None:
        self._scopes = scopes

    def has(self, path: str) -> bool:
        return find(path, *self._scopes) is not NOT_FOUND

    def optional(self, path: str) -> Any:
        found = find(path, *self._scopes)
        return None if found is NOT_FOUND else found

    def required(self, path: str) -> Any:
        found = find(path, *self._scopes)
        if found is NOT_FOUND:
            raise ValueError(f"the message has no `{path}`")
        return found


def find(path: str, *scopes: object) -> Any:
    """Return what is at a path in the first scope that has it, or NOT_FOUND. ITSELF is the last scope."""
    for scope in scopes:
        if isinstance(scope, dict):
            if path in scope:
                return scope[path]
            found = _find_below_name(path, scope)
        elif isinstance(scope, list):
            found = _find_below_index(path, scope)
        else:
            continue
        if found is not NOT_FOUND:
            return found
    return scopes[-1] if path == ITSELF else NOT_FOUND


def last_name(path: str) -> str:
    return path.rpartition(".")[2]


def _find_below_name(path: str, scope: dict[str, Any]) -> Any:
    # A name may itself hold dots, as an OBIS code does, so each dot is tried as the end of the first name.
    for name, rest in _splits(path):
        if name in scope:
            return find(rest, scope[name])
    return NOT_FOUND


def _find_below_index(path: str, scope: list[Any]) -> Any:
    index, _, rest = path.partition(".")
    if not index.lstrip("-").isdigit() or not -len(scope) <= int(index) < len(scope):
        return NOT_FOUND
    element = scope[int(index)]
    return find(rest, element) if rest else element


@cache
def _splits(path: str) -> list[tuple[str, str]]:
    """Return the path cut in two at each of its dots. A lone dot at its end cuts nothing."""
    if not path.partition(".")[2]:
        return []
    return [(path[:index], path[index + 1 :]) for index, character in enumerate(path) if character == "."]
