"""What the estimators raise and warn of, beyond scikit-learn's ValueError for bad input."""


class ImpossibleLimitError(ValueError):
    """No tree was found that keeps to all the whole-tree limits at once."""


class ConstraintWarning(UserWarning):
    """A constraint had nothing to compare, left a trivial tree, or was met through a stand-in."""
