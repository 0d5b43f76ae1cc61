"""Tells stray numbers and dates, such as 9999 for "no score" or a mistyped year, from real ones.

A column is judged by its distinct values, so a code that is repeated shifts no quantile.

- A number is *far* if its size passes m (q / m)^7, where m is the median size and q the 95th
  percentile. Under a Pareto tail of any weight, one real value in 2 * 10^7 lies beyond that.
- A number is a *code* if it is written like one, and lies clear of all the other values.
"""

import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

AGES = (1.0, 120.0)
MAX_SIZE = 1e18  # beyond it, squares overflow single precision
# The least whole power that keeps every amount in five public HMDA files is 5.
_POWER = 7
# With fewer distinct values a column holds grades or counts, whose tail says little.
_MANY_VALUES, _SOME_VALUES = 20, 5
# More of the rows than this are a product of their own, not a slip of the finger.
_FEW = 0.02
# What HMDA, credit bureaus and surveys write for "no value".
_CODE = re.compile(r"-?(9{2,}[78]?(\.9+)?|7{3,}|8{3,}|1111)|-1|-9")
# All that a code's whole part can be. It spares most numbers the pattern, which is slow.
_WHOLE_CODES = [float(d * n + end) for d in "1789" for n in range(1, 16) for end in ("", "7", "8")]
# A real pause is rarely both a month long and several times the feed's longest.
_MIN_PAUSE_DAYS, _PAUSE_FACTOR = 31, 3
_MAX_STRAY_ROWS = 10


@dataclass(frozen=True)
class Fences:
    """Values from `low` to `high` are real. Outside, codes are strays, and so are far values."""

    low: float = -MAX_SIZE
    high: float = MAX_SIZE
    far: float = 0  # by default every value outside is a stray
    is_zero_a_code: bool = False

    @classmethod
    def of(cls, sample: Floats, may_zero_be_a_code: bool) -> "Fences":
        sample = sample[np.abs(sample) <= MAX_SIZE]
        few = max(_FEW * len(sample), 1)
        is_zero_a_code = may_zero_be_a_code and np.count_nonzero(sample == 0) <= few
        values = np.unique(sample)
        values = values[~(_is_code(values) | (is_zero_a_code & (values == 0)))]
        if len(values) < _SOME_VALUES:
            return cls()
        far = MAX_SIZE
        if len(values) >= _MANY_VALUES:
            median, tail = np.quantile(np.abs(values[values != 0]), [0.5, 0.95], method="lower")
            far = min(median * min(tail / median, 1e6) ** _POWER, far)
            if np.count_nonzero(np.isin(sample, values[np.abs(values) > far])) > few:
                far = MAX_SIZE
            values = values[np.abs(values) <= far]
        least, most = values[0], values[-1]
        # A quarter of the range sets 999 apart from credit scores, which run from 300 to 850.
        margin = max((most - least) / 4, np.diff(values).max())
        low = least - 2 * margin
        if least >= 0 and len(values) >= _MANY_VALUES:
            low = max(low, 0)  # An amount that is never negative is not -1 either.
        return cls(max(low, -far), min(most + margin, far), far, bool(is_zero_a_code))

    def are_strays(self, values: Floats) -> NDArray[np.bool_]:
        is_outside = (values < self.low) | (values > self.high)
        is_code = _is_code(values) | (self.is_zero_a_code & (values == 0))
        return np.asarray(is_outside & (is_code | (np.abs(values) >= self.far)))


def _is_code(values: Floats) -> NDArray[np.bool_]:
    sizes = np.abs(values)
    is_code = np.isin(np.trunc(sizes), _WHOLE_CODES) | np.isin(np.rint(sizes), _WHOLE_CODES)
    # Single precision, in which some exports are kept, holds 99.99 only to seven digits.
    texts = (f"{x:.15g}" if x.is_integer() else f"{x:.7g}" for x in values[is_code].tolist())
    is_code[is_code] = [bool(_CODE.fullmatch(text)) for text in texts]
    return np.asarray(is_code)


def stray_days(days: NDArray[np.datetime64], rows: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Which of the rising `days`, with `rows` on each, lie far before or after all the others.

    They hold a handful of rows, and stop being strays once more arrive near them.
    """
    is_stray = np.zeros(len(days), bool)
    few = min(_MAX_STRAY_ROWS, _FEW * rows.sum())
    before = np.cumsum(rows)[:-1]
    pauses = np.diff(days.astype("datetime64[D]")).astype(np.int64)
    is_early, is_late = before <= few, rows.sum() - before <= few
    longest = pauses[~is_early & ~is_late].max(initial=0)
    for at in np.flatnonzero(pauses > max(_MIN_PAUSE_DAYS, _PAUSE_FACTOR * longest)):
        is_stray[slice(at + 1) if is_early[at] else slice(at + 1, None)] = True
    return is_stray
