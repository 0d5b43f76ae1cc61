"""Daily counts and stored summaries of rows, lined up by night and group."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from fftree.config import MonitorConfig
from fftree.metrics.adjusted import FIT_SIZE, pool
from fftree.metrics.row_summary import Summary
from fftree.metrics.window_stats import Attribute, WindowStats
from fftree.periods import Span
from fftree.stats.days import DayIndex, as_days
from fftree.stats.estimates import Floats
from fftree.stats.moments import (
    ALL,
    SUM,
    CumulativeMoments,
    Moments,
    ProbabilityMoments,
    rate_layers,
)


class Window(NamedTuple):
    """Nights whose rows are in the summaries of `blocks`. `fitted` are those to take fits from."""

    first: int
    stop: int
    blocks: tuple[Span, ...] = ()
    fitted: tuple[Span, ...] = ()


Look = tuple[Window, Window]  # the 12 months up to a night, and the last of them alone


def label_attribute(name: str, reference: str, counts: pd.DataFrame, nights: DayIndex) -> Attribute:
    """From rows of day, group, approved, denied and ignored."""
    codes, labels = pd.factorize(counts["group"])
    groups = (reference, *sorted(set(labels) - {reference}))
    columns = pd.Index(groups).get_indexer(labels)[codes]
    table = np.zeros((len(nights), len(groups), 3))
    lines = np.searchsorted(nights.days, as_days(counts["day"]))
    table[lines, columns] = counts[["approved", "denied", "ignored"]].to_numpy(np.float64)
    approved, denied, ignored = np.moveaxis(table, -1, 0)
    return _attribute(name, groups, reference, Moments, approved, approved + denied, ignored)


def probability_attribute(
    name: str,
    groups: Sequence[str],
    reference: str,
    decided: Sequence[tuple[list[int], Floats]],
    ignored: Sequence[tuple[list[int], Floats]],
    nights: DayIndex,
) -> Attribute:
    """From runs of days and their moments, for decided and for ignored applications."""
    tables = np.zeros((2, len(nights), 4, len(groups), len(groups)))
    for table, runs in zip(tables, (decided, ignored), strict=True):
        for days, moments in runs:
            table[np.searchsorted(nights.days, days)] = moments
    approved, (count, left_out) = tables[0, :, SUM], tables[:, :, ALL]
    return _attribute(name, tuple(groups), reference, ProbabilityMoments, approved, count, left_out)


def _attribute(
    name: str,
    groups: tuple[str, ...],
    reference: str,
    kind: type[Moments],
    approved: Floats,
    decided: Floats,
    ignored: Floats,
) -> Attribute:
    everyone = decided + ignored
    tallies = {
        "approval_rate": CumulativeMoments(kind(rate_layers(everyone, decided, approved))),
        "left_out_rate": CumulativeMoments(kind(rate_layers(everyone, everyone, ignored))),
    }
    return Attribute(name, groups, groups.index(reference), tallies)


@dataclass(frozen=True)
class MetricInputs:
    """All that metrics and findings are worked out from."""

    config: MonitorConfig
    nights: DayIndex
    attributes: Sequence[Attribute]
    summaries: Mapping[Span, Summary]

    def evidence(self, stretches: Sequence[Window]) -> list[WindowStats]:
        """Per attribute, everything known about each stretch."""
        first, stop = np.array([stretch[:2] for stretch in stretches], np.intp).reshape(-1, 2).T
        evidence = [attribute.over(first, stop) for attribute in self.attributes]
        if not self.summaries or not stretches:
            return evidence
        return [self._with_rows(each, stretches) for each in evidence]

    @cached_property
    def matured(self) -> int | None:
        """The newest night with a decision whose outcome counts."""
        days = [each["matured"] for each in self.summaries.values() if "matured" in each]
        return int(np.searchsorted(self.nights.days, max(days))) if days else None

    @cached_property
    def segment_names(self) -> dict[str, list[str]]:
        """Each segment column's values. A column with only one breaks nothing down."""
        names = {
            column: sorted(
                {name for each in self.summaries.values() for name in each["segments"][column]}
            )
            for column in self.config.columns.segments
        }
        return {column: values for column, values in names.items() if len(values) > 1}

    def _with_rows(self, evidence: WindowStats, stretches: Sequence[Window]) -> WindowStats:
        stacks = self._stacks[evidence.attribute.name]
        kind = evidence.rates["approval_rate"]
        blocks = [[self._places[span] for span in stretch.blocks] for stretch in stretches]
        fitted = [[self._places[span] for span in stretch.fitted] for stretch in stretches]

        def added(stack: Floats) -> Moments:
            return kind.with_sums(np.array([stack[places].sum(0) for places in blocks]))

        fits = {
            target: np.array([pool(stack[places]) for places in fitted])
            for target, stack in stacks.fits.items()
        }
        for fit in fits.values():
            fit[:, evidence.attribute.reference] = 0
        return replace(
            evidence,
            rates={**evidence.rates, **{rate: added(each) for rate, each in stacks.rates.items()}},
            fits=fits,
            segments={column: added(each) for column, each in stacks.segments.items()},
        )

    @cached_property
    def _places(self) -> dict[Span, int]:
        return {span: place for place, span in enumerate(self.summaries)}

    @cached_property
    def _stacks(self) -> dict[str, "_Stacks"]:
        return {attribute.name: self._stack(attribute) for attribute in self.attributes}

    def _stack(self, attribute: Attribute) -> "_Stacks":
        """The summaries as arrays, each group and segment at one position in all of them."""
        size, shape = len(self.summaries), attribute.tallies["approval_rate"].nightly.sums.shape[1:]
        targets = ("denial", "price") if self.config.columns.controls else ()
        stacks = _Stacks(
            {},
            {
                target: np.full((size, len(attribute.groups), FIT_SIZE), np.nan)
                for target in targets
            },
            {
                key: np.zeros((size, len(names), *shape))
                for key, names in self.segment_names.items()
            },
        )
        position = {group: at for at, group in enumerate(attribute.groups)}
        for place, summary in enumerate(self.summaries.values()):
            entry = summary["attributes"][attribute.name]
            # A column's categories may name groups that have no rows anywhere in the history.
            kept = [at for at, group in enumerate(entry["groups"]) if group in position]
            columns = [position[entry["groups"][at]] for at in kept]
            for rate, sums in entry["rates"].items():
                if rate not in stacks.rates:
                    stacks.rates[rate] = np.zeros((size, *shape))
                stacks.rates[rate][place][..., columns] = np.array(sums)[..., kept]
            for column in self.segment_names:
                names, sums = summary["segments"][column], entry["segments"][column]
                spread = np.zeros((len(names), *shape))
                spread[..., columns] = np.array(sums)[: len(names)][..., kept]
                lines = np.searchsorted(self.segment_names[column], names)
                np.add.at(stacks.segments[column][place], lines, spread)
            for target in targets:
                for group, fit in summary[target].get(attribute.name, {}).items():
                    stacks.fits[target][place, position[group]] = fit
        return stacks


class _Stacks(NamedTuple):
    rates: dict[str, Floats]
    fits: dict[str, Floats]
    segments: dict[str, Floats]
