"""The one overall answer. Nothing short of a pass on fresh, whole data is "all clear"."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pandas as pd

from fftree.config import MonitorConfig
from fftree.findings.episode import ECHOES, TRACKS
from fftree.findings.finding import Finding
from fftree.findings.sentences import about, applicants, sentence
from fftree.metrics.registry import METRICS, MIN_GROUP, OUTCOME_METRICS
from fftree.metrics.table import SEPARATION
from fftree.metrics.window_stats import rate_behind
from fftree.periods import Span, period_name
from fftree.phrases import counted, listing
from fftree.privacy import SMALL_CELL
from fftree.results.loading import Quality
from fftree.results.measurement import Freshness, Verdict
from fftree.stats.estimates import Flags

_MAX_NAMED = 3
_REJECTED_SHARE = 0.01  # of all rows: with more rejected, the rest may not stand for them
_OUTCOME_DELAY = 183  # days past maturity: room for outcomes that are reported twice a year


@dataclass(frozen=True)
class VerdictInputs:
    """What the verdict rests on. `latest` holds the metrics of the newest `period`."""

    config: MonitorConfig
    overall: pd.DataFrame
    span: Span
    outcome_span: Span | None
    latest: pd.DataFrame
    period: Span
    is_partial: bool
    segments: pd.DataFrame
    pooling: pd.DataFrame
    findings: pd.DataFrame
    freshness: Freshness
    mended: set[tuple[str, str, str]]
    quality: Quality
    is_audit: bool


def verdict(grounds: VerdictInputs) -> Verdict:
    findings, rows = grounds.findings, _questions(grounds.config, grounds.overall)
    gaps = findings[findings["kind"] != "data"]
    open_gaps = gaps[gaps["state"] == "open"]
    in_review = _without(rows[rows["status"] == "review"], open_gaps)
    is_reference = in_review["group"] == in_review["reference"]
    flagged, references = in_review[~is_reference], in_review[is_reference]
    hidden = grounds.pooling[grounds.pooling["is_hidden"].astype(bool)]
    segments = grounds.segments
    in_segments = segments[
        (segments["status"] == "review") & (segments["group"] != segments["reference"])
    ]
    in_segments = _without(in_segments, open_gaps, flagged)
    past = flagged.iloc[:0]
    if not grounds.is_audit:
        # A gap that has been put right stays in the 12 months' figures, but needs no new review.
        past = flagged[_is_mended(flagged, grounds.mended)]
        flagged = flagged.drop(past.index)
        in_segments = in_segments[~_is_mended(in_segments, grounds.mended)]
        hidden = hidden[_is_among(hidden, open_gaps, flagged)]

    latest = _without(_questions(grounds.config, grounds.latest), open_gaps, in_review)
    latest = latest[(latest["status"] == "review") & (latest["group"] != latest["reference"])]
    period = period_name(grounds.period.first, grounds.config.period)

    signs = [
        *_about(flagged, "a gap is past its threshold for {}, and is unlikely to be chance"),
        *_about(hidden, "a gap for {} shows within segments, and is hidden when they are pooled"),
        *_about(in_segments, "a gap for {} is past its threshold within at least one segment"),
        *_about(latest, f"in {period} alone, a gap for {{}} is past its threshold"),
        *_about(references, "{}, chosen as a reference, fare worse than another group"),
    ]
    faults = list(_faults(grounds, rows))
    doubts = [
        *_about(past, "the 12 months' figures for {} still include a gap that has since closed"),
        *_doubts(grounds, _without(rows, open_gaps, in_review), period),
    ]
    reasons = (*signs, *faults, *doubts)
    # Findings alone notify and set the exit status, so they alone make a nightly run need review.
    named = (open_gaps, flagged, hidden, in_segments) if grounds.is_audit else (open_gaps,)
    if any(map(len, named)):
        headline = sentence(f"results for {_names(*named)} need review")
        return Verdict("review", "Needs review", headline, reasons, has_gap=True)
    if signs:
        names = _names(flagged, hidden, in_segments, latest, references)
        headline = (
            f"A gap for {names} is past its threshold. It needs a look, but is not a finding."
        )
        if faults:
            return Verdict("not_measurable", "Check the data", headline, reasons, has_gap=True)
        return Verdict("watch", "Gap past threshold", headline, reasons, has_gap=True)
    if faults:
        headline = (
            "There is no finding of a gap in the data at hand, but it cannot support an all-clear."
        )
        return Verdict("not_measurable", "Check the data", headline, reasons)
    if len(past):
        headline = f"A gap for {_names(past)} has closed, but still shows in the 12 months."
        return Verdict("watch", "No open finding", headline, reasons)
    if doubts:
        headline = "There is no finding so far, but not every result is a pass."
        return Verdict("watch", "No finding so far", headline, reasons)
    headline = "Every comparison that the data allows is within its threshold."
    return Verdict("ok", "All clear", headline, tuple(_notes(grounds.config)))


def mended_gaps(
    findings: Iterable[Finding], span: Span, outcome_span: Span | None
) -> set[tuple[str, str, str]]:
    """The attribute, group and metric of every gap that recovered during the metric's span."""
    firsts = dict.fromkeys(OUTCOME_METRICS, (outcome_span or span).first)
    return {
        (finding.attribute, finding.group, metric)
        for finding in findings
        if finding.kind != "data" and finding.resolved_on
        if not finding.baseline_value < finding.threshold  # back to a gap that was there before
        for track in (finding.track, *ECHOES * (finding.track == "decisions"))
        for metric in TRACKS[track]
        if finding.resolved_on >= firsts.get(metric, span.first)
    }


def _questions(config: MonitorConfig, table: pd.DataFrame) -> pd.DataFrame:
    """A row per question asked: tested metrics, and the reference's plain rates."""
    covers_denied = config.outcome is not None and config.outcome.covers_denied
    asked = [name for name in METRICS if covers_denied or rate_behind(name) not in SEPARATION]
    table = table[table["metric"].isin(asked)]
    is_tested = table["metric"].isin([name for name in asked if METRICS[name].is_tested])
    return table[is_tested | (table["group"] == table["reference"])]


def _faults(grounds: VerdictInputs, rows: pd.DataFrame) -> Iterator[str]:
    fresh, quality, findings = grounds.freshness, grounds.quality, grounds.findings
    if fresh.is_stale:
        yield f"The data is stale: the newest decision is {fresh.age_days:,} days old."
    if quality.failures:
        count = len(quality.failures)
        yield f"{counted(count, 'snapshot')} could not be loaded, so decisions are missing."
    is_other = (findings["state"] == "open") & ~findings["metric"].isin(["stale_feed", "set_aside"])
    if count := int((is_other & (findings["kind"] == "data")).sum()):
        yield f"The data checks have {counted(count, 'open finding')}."
    rejected, loaded = int(quality.rejected["rows"].sum()), int(quality.snapshots["rows"].sum())
    if rejected > _REJECTED_SHARE * loaded:
        many = f"About {about(rejected)}" if rejected >= SMALL_CELL else "Some"
        yield f"{many} rows were rejected, over {_REJECTED_SHARE:.0%} of all, and are in no figure."
    lacking = quality.unavailable
    is_recent = pd.to_datetime(lacking["last_day"]) >= pd.Timestamp(grounds.span.first)
    if is_recent.any():
        yield f"Some days were loaded without {listing(lacking['column'][is_recent].unique())}."
    if (matured := grounds.outcome_span) and (outcome := grounds.config.outcome):
        delay = (grounds.span.last - matured.last).days - outcome.matures_after_days
        if delay > _OUTCOME_DELAY:
            yield f"Outcomes are overdue: no decision since {matured.last:%B %Y} has one."
    is_compared = rows["status"].isin(["ok", "watch", "review"])
    compared = set(rows["attribute"][is_compared & rows["metric"].isin(TRACKS["decisions"])])
    if uncompared := [name for name in grounds.config.sensitive if name not in compared]:
        yield (
            f"No groups could be compared by {listing(uncompared)}: that takes {MIN_GROUP} "
            "decisions in the reference group and in one other."
        )


def _doubts(grounds: VerdictInputs, rows: pd.DataFrame, period: str) -> Iterator[str]:
    is_reference = rows["group"] == rows["reference"]
    is_reference_unsure = (rows["status"][is_reference] != "ok").any()
    rows = rows[~is_reference]
    status = rows["status"]
    yield from _about(rows[status == "watch"], "the data cannot rule out a gap for {}")
    yield from _about(rows[status == "too_few"], "some comparisons have too few people for {}")
    if is_reference_unsure and len(rows) and (status == "ok").all():
        yield "The data cannot rule out that a reference group fares worse than another group."
    unmeasured = rows["metric"][status == "not_measurable"]
    if len(unmeasured):
        labels = [METRICS[name].label.lower() for name in unmeasured.unique()]
        yield sentence(f"for some groups, the {listing(labels)} could not be measured")
    if grounds.is_partial and not grounds.is_audit:
        yield sentence(f"the figures for {period} are partial")


def _notes(config: MonitorConfig) -> Iterator[str]:
    if config.outcome and not config.outcome.covers_denied:
        yield "True and false positive rates cannot be measured: only approved loans have outcomes."


def _groups(*tables: pd.DataFrame) -> list[tuple[str, str]]:
    pairs = (
        zip(each["attribute"].tolist(), each["group"].tolist(), strict=True) for each in tables
    )
    return list(chain.from_iterable(pairs))


def _is_among(rows: pd.DataFrame, *others: pd.DataFrame) -> Flags:
    groups = set(_groups(*others))
    return np.array([pair in groups for pair in _groups(rows)], np.bool_)


def _is_mended(rows: pd.DataFrame, mended: set[tuple[str, str, str]]) -> Flags:
    flags = [
        (*pair, (METRICS[metric].follows or (metric,))[0]) in mended
        for pair, metric in zip(_groups(rows), rows["metric"], strict=True)
    ]
    return np.array(flags, np.bool_)


def _without(rows: pd.DataFrame, *others: pd.DataFrame) -> pd.DataFrame:
    return rows[~_is_among(rows, *others)]


def _about(rows: pd.DataFrame, template: str) -> Iterator[str]:
    if len(rows):
        yield sentence(template.format(_names(rows)))


def _names(*tables: pd.DataFrame) -> str:
    names = [applicants(*pair) for pair in dict.fromkeys(_groups(*tables))]
    if len(names) > _MAX_NAMED + 1:
        names[_MAX_NAMED:] = [f"{len(names) - _MAX_NAMED} other groups"]
    return listing(names)
