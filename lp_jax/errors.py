"""The error for bad input, which the command line shows without a traceback."""

from collections.abc import Collection


class InputError(ValueError):
    """A file, name or setting cannot be used. The message gives the cause and the remedy."""


def require_name(kind: str, name: object, valid: Collection[str]) -> None:
    """Refuse a name that is not among `valid`, and list those."""
    if name not in valid:
        raise InputError(f"Unknown {kind} {name!r}. Choose from: {', '.join(valid)}.")


def require_positive(**settings: float) -> None:
    """Refuse any setting that is not a finite number above zero."""
    for name, value in settings.items():
        if not 0 < value < float("inf"):
            raise InputError(f"{name} must be above zero, not {value!r}.")
