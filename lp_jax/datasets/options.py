"""How a graph is to be read."""

import dataclasses
import re
from collections.abc import Iterable, Mapping
from typing import Any

from lp_jax.errors import InputError, require_name

type Words = str | int | Iterable[str | int]
# As a class to keep, this takes all labels that are text at their word, as the poison files of release 0.1.0 need.
ALL_TEXT = "*"


_TYPED = re.compile(r":(int|long|short|float|double|boolean|string)(\[\])?$")  # Neo4j and Neptune


def column_name(name: object) -> str:
    """A name in lower case, without a database's type after it."""
    return _TYPED.sub("", str(name).strip().lower())


def as_words(words: Words) -> tuple[str, ...]:
    """One word or number, or several, in lower case."""
    several = isinstance(words, Iterable) and not isinstance(words, str)
    return tuple(map(column_name, words if several else [words]))  # type: ignore[arg-type]


@dataclasses.dataclass(frozen=True)
class Options:
    """`load` says what each does. Words are held in lower case, as the names of columns are."""

    largest_component: bool = False
    binarise: bool = False
    own_pool: bool = False
    drop: tuple[str, ...] = ()
    raw_features: bool = False
    label: str | None = None
    unlabelled: tuple[str, ...] = ()
    keep_class: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for name in ("drop", "unlabelled", "keep_class"):
            object.__setattr__(self, name, as_words(getattr(self, name)))
        if self.label is not None:
            object.__setattr__(self, "label", column_name(self.label))
        if both := set(self.unlabelled) & set(self.keep_class):
            raise InputError(f"{both.pop()!r} is given to both --unlabelled and --keep-class. Choose one.")

    @staticmethod
    def of(given: Mapping[str, Any]) -> Options:
        """Options by their names, which are checked."""
        for name in given:
            require_name("option", name, vars(AS_IT_IS))
        return Options(**given)

    def given(self) -> dict[str, Any]:
        """Those that are not at their defaults."""
        return {name: value for name, value in vars(self).items() if value}


AS_IT_IS = Options()
