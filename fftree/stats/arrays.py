"""The array types that the statistics pass around, and two operations that they all need."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Indices = NDArray[np.intp]

# Empty groups and rates of 0 are ordinary here: they give NaN or infinity, and a status says why.
ignore_fp_errors = np.errstate(divide="ignore", invalid="ignore", over="ignore")


def divide(top: Any, bottom: Any) -> Floats:
    """`top / bottom`, and NaN where there is nothing to divide by."""
    return np.asarray(top / np.where(np.asarray(bottom) == 0, np.nan, bottom), dtype=np.float64)


def prefix_sums(values: Floats) -> Floats:
    """The sum of the values before each position, so that any run's sum is one subtraction."""
    return np.concatenate([np.zeros_like(values[:1]), values.cumsum(0)])
