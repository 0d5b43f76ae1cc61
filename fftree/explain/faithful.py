"""The job that describes what the lender does in the period being reported."""

from collections.abc import Mapping
from dataclasses import dataclass

from fftree.config import MonitorConfig
from fftree.explain.groups import group_columns
from fftree.explain.nodes import TreeDescription, describe
from fftree.explain.proxies import find_proxies
from fftree.explain.trees import Applicants, NoTreeError, PolicyScores, fit_faithful, score_faithful
from fftree.jobs import StoredTable
from fftree.results.explanation import Unavailable
from fftree.rows import Rows


@dataclass(frozen=True)
class LenderDescription:
    scores: PolicyScores
    tree: TreeDescription
    proxies: StoredTable


def describe_lender(
    config: MonitorConfig, rows: Rows, *, references: Mapping[str, str]
) -> LenderDescription | Unavailable:
    applicants = Applicants.of(rows, references)
    try:
        tree = fit_faithful(config, applicants)
    except NoTreeError as error:
        return Unavailable(str(error))
    return LenderDescription(
        score_faithful(tree, applicants.held_out),
        describe(config, tree, applicants),
        find_proxies(applicants, group_columns(config, rows)),
    )
