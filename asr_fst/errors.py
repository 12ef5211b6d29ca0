"""The one exception for faults that a user can mend."""

from os import PathLike


class InputError(ValueError):
    """A bad file or setting. Commands print the message, with no traceback."""

    def __init__(self, cause: str, path: str | PathLike[str] | None = None, line: int | None = None) -> None:
        place = f"{path}, line {line}" if line else path
        super().__init__(f"{place}: {cause}" if path else cause)
