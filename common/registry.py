"""Finding things by name: a package's own, or a method, which may be in the user's own file."""

import hashlib
import runpy
from collections.abc import Callable, Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from chanlab_common.errors import require


def lazy_names(package: str, homes: Mapping[str, str]) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A package's `__getattr__` and `__dir__`, which import each name from its "module:name" on first use."""

    def resolve(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return resolve_name(f"{package}.{homes[name]}")

    return resolve, lambda: sorted(homes)


def find(name: str, registry: Mapping[str, Any]) -> Any:
    """`registry[name]`, or for a name such as `mine.py`, the `method` that this file defines."""
    if name in registry:
        return registry[name]
    _check(name, registry)
    defined = runpy.run_path(name)
    require("method" in defined, f"{name} must define `method`")
    return defined["method"]


def identity(name: str, registry: Mapping[str, Any]) -> str:
    """The name, with a hash of the file that it stands for: an edit makes it another method."""
    if name in registry:
        return name
    _check(name, registry)
    return f"{name} {hashlib.sha256(Path(name).read_bytes()).hexdigest()}"


def _check(name: str, registry: Mapping[str, Any]) -> None:
    own_file = name.endswith(".py") and Path(name).is_file()
    require(own_file, f"unknown method {name!r}; choose from {', '.join(registry)}, or name a .py file of your own")
