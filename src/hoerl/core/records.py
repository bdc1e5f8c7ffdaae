"""Plain data that a model file can hold."""

from typing import Any, ClassVar


class Record:
    """Base of the dataclasses that make up a fitted model.

    Fields hold numbers, text, arrays, containers of those, and other records. A model file names
    a record by its ``tag``, so a tag and its fields are part of the file format.
    """

    tag: ClassVar[str]
    by_tag: ClassVar[dict[str, type["Record"]]] = {}

    def __init_subclass__(cls, tag: str | None = None, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if tag is not None:
            cls.tag = tag
            Record.by_tag[tag] = cls
