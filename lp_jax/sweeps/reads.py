"""What a victim outside JAX reads while it trains: files, and the environment. Neither is in its code's digest.

A folder remembers each such input as it first was. Those that differ now make the victim a version of its own.
"""

import contextlib
import functools
import hashlib
import os
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax

from lp_jax.identity import digest, is_installed, named_strings
from lp_jax.results.store import Store

_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/")
_listener = threading.local()


@functools.cache  # a hook cannot be removed, so there is one, and only once it is needed
def _listen() -> None:
    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and hasattr(_listener, "opened") and not isinstance(arguments[0], int):
            _listener.opened.add(os.path.abspath(os.fsdecode(arguments[0])))

    sys.addaudithook(hook)


def _state(name: str) -> str:
    if name.startswith("$"):
        return digest(os.environ.get(name[1:]))
    try:
        with open(name, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return ""


class Reads:
    """The inputs of one version of a victim's code."""

    def __init__(self, store: Store, code: str, victim: Any) -> None:
        self.store, self.key, self.began = store, digest("reads", code), time.time()
        self.first: dict[str, str] = store.get("versions", self.key, lambda record: dict(record["first"])) or {}
        self.lock, words = threading.Lock(), named_strings(victim)
        if words & {"environ", "getenv"}:
            self._remember({f"${word}" for word in words if word.isidentifier() and word.isupper()})
        changed = {name: now for name, then in sorted(self.first.items()) if (now := _state(name)) != then}
        self.suffix = f"+{digest(changed)[:8]}" * bool(changed)

    def _remember(self, names: set[str]) -> None:
        with self.lock:
            if new := names - self.first.keys():
                self.first |= {name: _state(name) for name in new}
                self.store.put("versions", self.key, {"first": self.first})

    def _is_input(self, name: str) -> bool:
        """Not code, which has its digest, and not a log or a checkpoint, which the victim has just written."""
        path = Path(name)
        if path.suffix in (".py", ".pyc") or name.startswith(_SYSTEM) or is_installed(name):
            return False
        if (compiled := jax.config.values["jax_compilation_cache_dir"]) and path.is_relative_to(
            os.path.abspath(compiled)
        ):
            return False  # JAX opens these in the same thread, and rewrites some
        return path.is_file() and path.stat().st_mtime < self.began

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        """Remember the files that this thread opens."""
        _listen()
        _listener.opened = set()
        try:
            yield
        finally:
            self._remember(set(filter(self._is_input, vars(_listener).pop("opened"))))
