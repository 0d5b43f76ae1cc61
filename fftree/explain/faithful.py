"""The job that describes what the lender does in the period being reported."""

from collections.abc import Mapping
from typing import Any

from fftree.config import MonitorConfig
from fftree.explain.groups import group_columns
from fftree.explain.nodes import describe
from fftree.explain.proxies import find_proxies
from fftree.explain.trees import Applicants, NoTreeError, fit_faithful, score_faithful
from fftree.rows import Rows


def describe_lender(
    config: MonitorConfig, rows: Rows, *, references: Mapping[str, str]
) -> dict[str, Any]:
    """The faithful tree with its nodes and the proxies, or a `reason` why there are none."""
    applicants = Applicants.of(config, rows, references)
    try:
        tree = fit_faithful(config, applicants)
    except NoTreeError as error:
        return {"reason": str(error)}
    return (
        score_faithful(tree, applicants.held_out)
        | describe(config, tree, applicants)
        | {"proxies": find_proxies(applicants, group_columns(config, rows))}
    )
