"""The objective that refining maximises: accuracy less an augmented Lagrangian of the limits.

With a for the weight approved in each cell, and x = A a - b for each limit's excess:

    accuracy(a) - sum over limits of [max(0, λ + ρ x)² / 2ρ + μ max(0, x)]

The first term is the Powell–Hestenes–Rockafellar form, which needs no slack variables (see
TAOALMM in PETSc's manual). The second is an L1 penalty, which leaves no small excess unpunished.
"""

from typing import NamedTuple

import numpy as np

from fftree.tree.runtime import Array, helper


class Lagrangian(NamedTuple):
    cells: Array  # [limit, 4]: the columns of A that are not zero; a limit reads two groups at most
    coefficients: Array  # [limit, 4]: A in those columns
    limits: Array  # b
    multipliers: Array  # λ
    rho: Array  # ρ
    l1_penalty: Array  # μ
    weight: float  # Of all rows.
    split_penalty: float  # What a split must add to the objective.


def sparse_rows(matrix: Array) -> tuple[Array, Array]:
    """A matrix of limits as the `cells` and `coefficients` of a `Lagrangian`."""
    cells = np.argsort(matrix == 0, axis=1, kind="stable")[:, :4].astype(np.uint32)
    return cells, np.take_along_axis(matrix, cells, axis=1)


@helper
def objective(approved: Array, terms: Lagrangian) -> float:
    value = (approved[1] - approved[0]) / terms.weight
    for limit in range(len(terms.limits)):
        excess, rho = _excess(approved, terms, limit), terms.rho[limit]
        shifted = max(terms.multipliers[limit] + rho * excess, 0.0)
        value -= shifted * shifted / (2 * rho) + terms.l1_penalty[limit] * max(excess, 0.0)
    return float(value)


@helper
def _excess(approved: Array, terms: Lagrangian, limit: int) -> float:
    excess = -terms.limits[limit]
    for at in range(terms.cells.shape[1]):
        excess += terms.coefficients[limit, at] * approved[terms.cells[limit, at]]
    return float(excess)


@helper
def linearise(approved: Array, terms: Lagrangian, gradient: Array) -> float:
    """Fill in the gradient, and return the tangent plane's intercept.

    The objective is concave, so the plane bounds it and rules out most candidates cheaply.
    """
    for cell in range(len(gradient)):
        gradient[cell] = 0.0
    gradient[0], gradient[1] = -1 / terms.weight, 1 / terms.weight
    for limit in range(len(terms.limits)):
        excess = _excess(approved, terms, limit)
        derivative = max(terms.multipliers[limit] + terms.rho[limit] * excess, 0.0)
        derivative += terms.l1_penalty[limit] if excess > 0 else 0.0
        for at in range(terms.cells.shape[1]):
            gradient[terms.cells[limit, at]] -= derivative * terms.coefficients[limit, at]
    intercept = objective(approved, terms)
    for cell in range(len(gradient)):
        intercept -= gradient[cell] * approved[cell]
    return intercept
