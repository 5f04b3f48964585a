"""Refusing work that cannot fit, before anything is allocated."""

from pathlib import Path

import jax
import psutil

from lp_jax.errors import InputError


def host_memory() -> int:
    """The machine's memory in bytes, or the container's if that is less."""
    limit = Path("/sys/fs/cgroup/memory.max")
    text = limit.read_text().strip() if limit.exists() else ""
    total = psutil.virtual_memory().total
    return min(total, int(text)) if text.isdigit() else total


def device_memory() -> int:
    """The memory of one device, in bytes."""
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit") or host_memory()


def require_memory(needed: float, what: str, remedy: str) -> None:
    """Refuse `what` if it needs more bytes than the device has."""
    if needed > (available := device_memory()):
        raise InputError(
            f"{what} needs about {needed / 2**30:.3g} GiB, and there are {available / 2**30:.3g}. {remedy}"
        )
