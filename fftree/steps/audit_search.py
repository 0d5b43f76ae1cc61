"""What an audit adds to the other steps: the worst subgroups, and pairs of files to review."""

from concurrent.futures import Executor, Future

import pandas as pd

from fftree.explain.file_review import PARTS, pair_files
from fftree.explain.subgroups import worst_subgroups
from fftree.results.audit import SUBGROUPS, Audit
from fftree.results.explanation import Unavailable
from fftree.steps.context import RunContext

_MOST_ROWS = 200_000


def search(context: RunContext, pool: Executor) -> Future[tuple[Audit, pd.DataFrame]]:
    """The rows are read at once, and searched on `pool` beside the other steps."""
    config, scope, references = context.config, context.scope, context.history.references
    rows = context.history.rows(scope.span, PARTS, _MOST_ROWS)

    def searched() -> tuple[Audit, pd.DataFrame]:
        reasons, subgroups = {}, worst_subgroups(config, rows, references)
        if isinstance(subgroups, Unavailable):
            reasons["subgroups"], subgroups = subgroups.reason, SUBGROUPS.table()
        pairs, sizes = pair_files(config, rows, references)
        if pairs.empty:
            reasons["file_review"] = (
                "No denied applicant has a like or weaker approved one in the reference group."
            )
        where = {column: tuple(values) for column, values in scope.where.items()}
        return Audit(scope.span, where, scope.baseline, subgroups, sizes, reasons), pairs

    return pool.submit(searched)
