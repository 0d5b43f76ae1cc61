"""Race and sex as probabilities, from names and ZIP codes. The tables ship with the package."""

from fftree.demographics.series import estimate_race, estimate_sex

__all__ = ["estimate_race", "estimate_sex"]
