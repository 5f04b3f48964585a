"""Finding, fetching and checking the files of the public graphs."""

import hashlib
import os
from pathlib import Path
from typing import Any

from lp_jax.datasets.named import GIT_BLOB, Source
from lp_jax.errors import InputError
from lp_jax.process import cache_folder

RETRIES = 2
TIMEOUT = 30  # seconds of silence


def _is_published(path: Path, checksum: str) -> bool:
    blob = checksum.startswith(GIT_BLOB)
    digest = hashlib.sha1(b"blob %d\0" % path.stat().st_size) if blob else hashlib.sha256()
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: digest).hexdigest() == checksum.removeprefix(GIT_BLOB)


def _download(source: Source, file: str, cache: Path) -> None:
    import pooch  # slow to import

    def checked(address: str, draft: str, store: Any) -> None:
        os.unlink(draft)  # pooch made it private; made anew it follows the umask, as a shared cache needs
        pooch.HTTPDownloader(timeout=TIMEOUT, chunk_size=2**16)(address, draft, store)
        if not _is_published(Path(draft), source.files[file]):  # pooch retries this, and knows no hash of git's
            raise ValueError("its checksum is wrong")

    if (cache / file).is_file():
        if _is_published(cache / file, source.files[file]):
            return
        (cache / file).unlink(missing_ok=True)
    pooch.Pooch(cache, source.address, {file: None}, retry_if_failed=RETRIES).fetch(file, downloader=checked)


def _cause(error: BaseException) -> str:
    """The first error of a chain, which says what happened without the libraries' wrapping."""
    while error.__context__ is not None:
        error = error.__context__
    return str(error).split(" for url")[0][:200] or type(error).__name__


def fetch(source: Source) -> dict[str, Path]:
    """Each file's path: in `$LP_JAX_DATA`, else in the cache, where it is downloaded if need be."""
    cache, own = cache_folder(), os.environ.get("LP_JAX_DATA")
    paths = {}
    for file, checksum in source.files.items():
        if own and (path := Path(own).expanduser() / file).is_file():
            if not _is_published(path, checksum):
                raise InputError(
                    f"{path} is not the published file: its checksum differs. Replace it with {source.address}{file}."
                )
            paths[file] = path
            continue
        try:
            _download(source, file, cache)
        except (OSError, ValueError) as error:  # the errors of `requests` are OSErrors
            addresses = ", ".join(source.address + name for name in source.files if name not in paths)
            raise InputError(
                f"Could not download {file} ({_cause(error)}). Fetch {addresses} yourself and put the download in "
                f"{cache}, or in the folder that LP_JAX_DATA names (now {own or 'not set'})."
            ) from error
        paths[file] = cache / file
    return paths
