"""Settings for the command's process and for Dask tasks. The user's own settings win."""

import atexit
import gc
import logging
import os
from pathlib import Path

import platformdirs

CACHE_BYTES = 256 * 2**20


def cache_folder() -> Path:
    """Where downloads and compiled programs are kept."""
    return Path(os.environ.get("LP_JAX_CACHE") or platformdirs.user_cache_dir("lp-jax")).expanduser()


def collect_rarely() -> None:
    """Importing and tracing make many objects and few cycles, and the last collection frees only what exiting would."""
    gc.set_threshold(100_000, 50, 100)
    atexit.register(gc.freeze)


def share_gpus() -> None:
    """Take a GPU's memory as it is needed, and not most of it at once. It must precede JAX's first computation."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def keep_compiled_programs() -> None:
    """Keep the most recently used programs for later commands. It must precede the import of JAX."""
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    # On Intel processors XLA logs a long false alarm for each program that it loads (jax-ml/jax#38445).
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    if "JAX_COMPILATION_CACHE_DIR" in os.environ or os.environ.get("JAX_ENABLE_COMPILATION_CACHE") in ("false", "0"):
        return
    folder = cache_folder() / "compiled"
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        folder.chmod(folder.stat().st_mode & 0o700)  # these files are run, so they must be the user's alone
    except OSError as error:
        logging.getLogger("lp_jax").warning(
            "Compiled programs are not kept (%s). Set JAX_COMPILATION_CACHE_DIR to a folder of your own.", error
        )
        return
    os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
    os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(CACHE_BYTES))
