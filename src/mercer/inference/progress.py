"""How long work tells its caller where it is."""

from collections.abc import Callable

# Called with the stage and a line about the last step. True asks the stage to end early.
Report = Callable[[str, str], bool]


def silent(stage: str, detail: str) -> bool:
    return False
