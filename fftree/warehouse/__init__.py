"""The only code that opens DuckDB: loading, the history of decisions, and stored results."""

from fftree.warehouse.history import History
from fftree.warehouse.lock import take_turn
from fftree.warehouse.opening import Warehouse, open_warehouse

__all__ = ["History", "Warehouse", "open_warehouse", "take_turn"]
