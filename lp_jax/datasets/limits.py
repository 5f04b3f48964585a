"""The largest inputs that are accepted. Sizes are checked before anything of that size is allocated."""

from lp_jax.errors import InputError
from lp_jax.graph.memory import host_memory

LIMITS = {"nodes": 10_000_000, "edges": 200_000_000, "features": 1_000_000, "classes": 1_000}


def require_size(place: str, **sizes: int) -> None:
    """Refuse counts of nodes, edges, features or classes beyond the limits."""
    for what, size in sizes.items():
        if size > LIMITS[what]:
            raise InputError(
                f"{place}: {size:,} {what} are more than the limit of {LIMITS[what]:,}. "
                "Check that the file is what you meant, or cut it down."
            )


def require_bytes(place: str, size: int) -> None:
    """Refuse data beyond an eighth of the memory: reading and tidying it takes several copies."""
    if size > (limit := host_memory() // 8):
        raise InputError(
            f"{place}: it claims {size / 2**30:,.1f} GiB, and the limit here is {limit / 2**30:.1f} "
            "(an eighth of the memory). Check that the file is what you meant, or cut it down."
        )
