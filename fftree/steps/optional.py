"""The one way in which a step fails without costing the metrics or the message."""

import logging
from collections.abc import Callable
from typing import TypeVar

from fftree.results.failure import FailedStep, OptionalStep

Result = TypeVar("Result")


def attempt(step: OptionalStep, work: Callable[[], Result]) -> Result | FailedStep:
    try:
        return work()
    except Exception as error:
        failure = FailedStep(step, error)
        logging.getLogger("fftree").warning(failure.sentence)
        return failure
