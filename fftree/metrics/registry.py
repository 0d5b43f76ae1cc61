"""Every metric that a monitor has. To add one, declare it in a family that `FAMILIES` lists."""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property
from typing import Self

from fftree.config import MonitorConfig
from fftree.metrics.decisions import (
    APPROVAL,
    DECISIONS,
    decisions,
    left_out,
    like_applicants,
    outcomes,
)
from fftree.metrics.definition import Disparity, GapMetric, GroupMean, Metric, Restatement, Track
from fftree.metrics.lender_model import overrides, score
from fftree.metrics.measures import measures, retired, track_name
from fftree.metrics.reasons import denial_reasons
from fftree.results.measurement import Measurement

__all__ = ["APPROVAL", "DECISIONS", "Registry"]

Family = Callable[[MonitorConfig], Iterable[Disparity | Restatement]]

FAMILIES: tuple[Family, ...] = (
    decisions,
    left_out,
    like_applicants,
    score,
    overrides,
    outcomes,
    measures,
)


class Registry(dict[str, Metric]):
    """Every metric by name, in the order of the tables, with one monitor's thresholds.

    Those that the monitor is not set up for are here too, since old findings may name them.
    `reasons` are the reasons for denial that its data has, and `unused` the optional measures that
    it lacks.
    """

    def __init__(
        self, config: MonitorConfig, reasons: Sequence[str] = (), unused: Collection[str] = ()
    ) -> None:
        self.config, self.reasons = config, tuple(reasons)
        self._unused = set(map(track_name, unused))
        self.gaps = [gap for family in FAMILIES for gap in family(config)]
        self.gaps += denial_reasons(config, reasons)
        for gap in self.gaps:
            for metric in (gap.mean, gap):
                if self.setdefault(metric.name, metric) is not metric:
                    raise ValueError(f"Two metrics are named {metric.name!r}.")

    @classmethod
    def of(cls, config: MonitorConfig, measurement: Measurement) -> Self:
        """With every metric that `measurement` names, though a measure has since been removed."""
        registry, findings = cls(config, measurement.reasons), measurement.findings
        for name in findings["metric"][findings["kind"] != "data"]:
            if name not in registry.disparities:
                registry.disparities[name] = stand_in = retired(name)
                registry.setdefault(name, stand_in)
        return registry

    @cached_property
    def disparities(self) -> dict[str, Disparity]:
        return {gap.name: gap for gap in self.gaps if isinstance(gap, Disparity)}

    @cached_property
    def configured(self) -> list[Disparity]:
        def has_its_needs(metric: Disparity) -> bool:
            segments = self.config.columns.segments
            has = {"moments": True, "fits": self.controls_of(metric.mean), "segments": segments}
            is_set_up = metric.mean.is_configured and metric.track.name not in self._unused
            return is_set_up and bool(has[metric.estimator.needs])

        return list(filter(has_its_needs, self.disparities.values()))

    def controls_of(self, mean: GroupMean) -> tuple[str, ...]:
        return self.config.columns.controls if mean.controls is None else mean.controls

    def means(self, needs: str | None = None) -> list[GroupMean]:
        """Those that the monitor measures; or only those whose estimators have some need."""
        wanted = (each for each in self.configured if needs in (None, each.estimator.needs))
        return list(dict.fromkeys(each.mean for each in wanted))

    @cached_property
    def tracks(self) -> dict[Track, list[Disparity]]:
        """The questions that the monitor asks."""
        tracks: dict[Track, list[Disparity]] = {}
        for each in self.configured:
            if each.mean.is_knowable:
                tracks.setdefault(each.track, []).append(each)
        return tracks

    def behind(self, metric: GroupMean | GapMetric) -> list[Disparity]:
        """The disparities that give a metric its status. A mean has that of the unadjusted ones."""
        if isinstance(metric, Disparity):
            return [metric]
        if isinstance(metric, Restatement) and metric.restates:
            return [self.disparities[name] for name in metric.restates]
        needs = "moments" if isinstance(metric, GroupMean) else metric.estimator.needs
        every = self.disparities.values()
        return [each for each in every if (each.mean, each.estimator.needs) == (metric.mean, needs)]
