"""A results folder's records: one atomically written JSON file for each finished piece of work."""

import base64
import functools
import json
import logging
import zlib
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Int

from lp_jax.errors import InputError
from lp_jax.files import write_atomically

FORMAT = 2
Record = dict[str, Any]
log = logging.getLogger("lp_jax")


def pack(classes: Int[np.ndarray, "..."]) -> Record:
    """An array of classes for a record: 16-bit integers, compressed, in base 64."""
    data = zlib.compress(np.asarray(classes, "<i2").tobytes(), 1)
    return {"shape": classes.shape, "data": base64.b64encode(data).decode()}


def unpack(packed: Record) -> Int[np.ndarray, "..."]:
    """The inverse of `pack`."""
    return np.frombuffer(zlib.decompress(base64.b64decode(packed["data"])), "<i2").reshape(packed["shape"]).astype(int)


def read_record[Parsed](path: Path, parse: Callable[[Record], Parsed]) -> Parsed | None:
    """What `parse` makes of the file; None if it is missing or, with a message, if it is damaged."""
    try:
        record = json.loads(path.read_bytes())
        if record["format"] <= FORMAT:
            return parse(record)
    except FileNotFoundError:
        return None
    except (ValueError, LookupError, TypeError, AttributeError, zlib.error, IsADirectoryError) as error:
        log.warning(
            "%s is damaged (%s: %s), and is passed over. Delete it; the command that made it does its work again.",
            path,
            type(error).__name__,
            error,
        )
        return None
    raise InputError(f"{path} has format {record['format']}, and this lp-jax reads up to {FORMAT}. Upgrade lp-jax.")


@functools.cache
def made_on(device: str) -> Record:
    """What a record says of the process that computed it."""
    return {name: version(name) for name in ("lp-jax", "jax", "flax", "optax")} | {"device": device}


class Store:
    """Records by kind and key. Several processes may share a folder. Without a folder, or a key, nothing is kept."""

    def __init__(self, folder: str | Path | None, device: str = "") -> None:
        self.folder = None if folder is None else Path(folder)
        self.made_by = made_on(device)

    def get[Parsed](self, kind: str, key: str | None, parse: Callable[[Record], Parsed]) -> Parsed | None:
        """What `parse` makes of the record, if that work has been done."""
        return None if self.folder is None or key is None else read_record(self.folder / kind / f"{key}.json", parse)

    def put(self, kind: str, key: str | None, record: Record, made_by: Record | None = None) -> None:
        """Keep a record, made by this process unless it says otherwise."""
        if self.folder is not None and key is not None:
            whole = {"format": FORMAT, "made_by": made_by or self.made_by, **record}
            text = json.dumps(whole, default=lambda array: array.tolist())
            write_atomically(self.folder / kind / f"{key}.json", text)
