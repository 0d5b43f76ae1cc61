"""Fair decision trees and forests, with scikit-learn's interface."""

from fftree.tree.classifier import FFTreeClassifier
from fftree.tree.criteria import CRITERIA, Gap
from fftree.tree.errors import ConstraintWarning, ImpossibleLimitError
from fftree.tree.forest import FFForestClassifier
from fftree.tree.rules import Condition, Node
from fftree.tree.stand_ins import StandIn
from fftree.tree.tradeoff import TradeOff, search_tradeoff

__all__ = [
    "CRITERIA",
    "Condition",
    "ConstraintWarning",
    "FFForestClassifier",
    "FFTreeClassifier",
    "Gap",
    "ImpossibleLimitError",
    "Node",
    "StandIn",
    "TradeOff",
    "search_tradeoff",
]
