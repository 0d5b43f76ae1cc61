"""The drift step: the reported span against its baseline."""

import pandas as pd

from fftree.drift.histograms import count_histograms
from fftree.drift.sample import page_columns
from fftree.drift.shares import shares
from fftree.drift.verdicts import judge
from fftree.drift.worker import draw_page
from fftree.jobs import Job
from fftree.periods import Span
from fftree.results.drift import DRIFT, DRIFT_SHARES, Drift, DriftPage, PageContent
from fftree.stats.estimates import MIN_GROUP
from fftree.steps.context import RunContext
from fftree.warehouse import History
from fftree.wording import counted, span_name

_MOST_ROWS = 100_000  # a side; sampling error in PSI is then about 0.0002


def find_drift(context: RunContext) -> Drift:
    current, threshold = context.reported, context.config.drift.threshold
    baseline = context.baseline_of(current)
    if baseline is None:
        reason = "Drift was not measured: there are no earlier decisions to compare with."
        empty = DRIFT.table(), DRIFT_SHARES.table()
        return Drift(current, None, threshold, *empty, reason, lambda: DriftPage(None, reason))
    job = Job(count_histograms, (baseline, current), ("features", "groups"), _MOST_ROWS)
    histograms = context.compute([job])[job]
    table = judge(histograms, threshold, _unavailable(context.history, baseline, current))
    summary = _summary(table)
    content = PageContent(
        f"{context.config.name}: drift among all applicants",
        [_coverage(context, baseline, current), f"The report's verdict: {summary}"],
        page_columns(histograms, table),
        threshold,
    )
    page = draw_page(content) if content.columns else lambda: DriftPage(None, summary)
    drawn = DRIFT_SHARES.table(
        row | share._asdict()
        for histogram, row in zip(histograms, table.to_dict("records"), strict=True)
        if row["status"] == "drift"
        for share in shares(histogram)
    )
    order = (
        table["psi"]
        .where(table["status"] == "drift", -1)
        .sort_values(ascending=False, kind="stable")
    )
    table = table.loc[order.index].reset_index(drop=True)
    return Drift(current, baseline, threshold, table, drawn, summary, page)


def _coverage(context: RunContext, baseline: Span, current: Span) -> str:
    has_days, is_dated = context.history.has_days, context.config.columns.date is not None
    before, now = (span_name(span, has_days, is_dated) for span in (baseline, current))
    whose = "the audited" if context.scope.is_audit else "all"
    return (
        f"Evidently's view of {whose} applicants together, in {now} (“current”) against {before} "
        "(“reference”). Both sides are in percent, and ranges are in order. Drift within a group "
        "cannot show here: the fairness report draws that."
    )


def _unavailable(history: History, *spans: Span) -> set[str]:
    """Features and attributes whose column some of the compared rows were loaded without."""
    gaps = history.quality().unavailable
    columns = {
        column
        for column, first, last in gaps[["column", "first_day", "last_day"]].to_numpy()
        for span in spans
        if pd.Timestamp(first).date() <= span.last and pd.Timestamp(last).date() >= span.first
    }
    attributes, own = history.config.sensitive, history.config.attribute_columns
    names = columns | {
        name
        for name, each in attributes.items()
        if columns & {own.get(name), *each.probabilities.values()}
    }
    return names | {
        name for name in attributes if names.intersection(attributes[name].intersection)
    }


def _summary(table: pd.DataFrame) -> str:
    measured = table[table["status"].isin(["drift", "no_drift"])]
    if measured.empty:
        return f"Drift was not measured: it needs {MIN_GROUP} decisions in the period and before."
    overall = measured[measured["attribute"] == ""]
    columns = (overall["status"] == "drift").sum()
    in_groups = measured[(measured["attribute"] != "") & (measured["status"] == "drift")]
    groups = len(in_groups[["attribute", "group"]].drop_duplicates())
    within = counted(groups, "group")
    if columns:
        also = f", and within {within}" if groups else ""
        return f"Drift in {columns} of {len(overall)} columns among applicants as a whole{also}."
    if groups:
        return f"No drift among applicants as a whole, but drift within {within}."
    return f"No drift was seen in the {len(overall)} columns measured, overall or in a group."
