"""The common behaviour of losses, penalties and kernels."""

import copy
import dataclasses
from typing import Any, ClassVar, Self

import numpy as np

from hoerl.core.errors import check_choice
from hoerl.core.records import Record


@dataclasses.dataclass(eq=False, repr=False)
class Component(Record):
    """A part of a model: a dataclass with a name in the text grammar.

    A family's base sets ``family``; each member passes ``name=`` in its class statement, is
    decorated ``@dataclass(eq=False, repr=False)`` and checks its fields in ``__post_init__``.
    """

    family: ClassVar[str]
    name: ClassVar[str]

    def __init_subclass__(cls, name: str | None = None, **kwargs: Any) -> None:
        super().__init_subclass__(tag=name and f"{cls.family}.{name}", **kwargs)
        if name is not None:
            cls.name = name

    def __post_init__(self) -> None:
        """Refuse invalid parameters."""

    @classmethod
    def members(cls) -> dict[str, Any]:
        """Return the classes of this family, by name."""
        prefix = f"{cls.family}."
        tagged = Record.by_tag.items()
        return {tag.removeprefix(prefix): kind for tag, kind in tagged if tag.startswith(prefix)}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters, so that scikit-learn can search over them."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def set_params(self, **params: Any) -> Self:
        """Change parameters in place, as scikit-learn's searches do."""
        for key, value in params.items():
            check_choice(f"parameter of {type(self).__name__}", key, self.get_params())
            setattr(self, key, value)
        self.__post_init__()
        return self

    def __sklearn_clone__(self) -> Self:
        return copy.deepcopy(self)

    def arguments(self) -> list[str]:
        """Return the text of each argument that differs from its default."""
        defaults = {field.name: field.default for field in dataclasses.fields(self)}
        texts = {key: literal(value) for key, value in self.get_params().items()}
        return [f"{key}={text}" for key, text in texts.items() if text != literal(defaults[key])]

    @property
    def label(self) -> str:
        """The name in the grammar, or that of the class for a user's own."""
        return getattr(self, "name", type(self).__name__)

    def __str__(self) -> str:
        arguments = self.arguments()
        return f"{self.label}({', '.join(arguments)})" if arguments else self.label

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(self.arguments())})"


def literal(value: Any) -> str:
    """Write a parameter as the text grammar reads it."""
    if isinstance(value, Component):
        return str(value) if value.arguments() else f"{value}()"
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple | range):
        return f"[{', '.join(map(literal, value))}]"
    return repr(value)
