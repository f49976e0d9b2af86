"""What every contender's function of the training rows returns."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Fitted(NamedTuple):
    answer: Callable[[Any], Any] | None  # for new rows
    model: Any = None  # if it can be saved
    own: Any = None  # whatever else fitting gives, such as the answer for the training rows
