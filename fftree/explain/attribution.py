"""Turns a comparison into tables and sentences that agree with the full counts."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from fftree.explain.conditions import points
from fftree.explain.groups import Group, divide
from fftree.findings.sentences import applicants, when
from fftree.metrics.registry import MIN_GROUP
from fftree.results.explanation import RuleChange
from fftree.stats.estimates import Z_95

CAUSES = ("mix", "rules", "unexplained")
_MOST_BARS = 6
_LEAST_MAIN_SHARE = 0.4


class GapChange(NamedTuple):
    """One group's gap in two spans, from all their decisions."""

    attribute: str
    group: str
    reference: str
    people: float
    baseline_people: float
    reference_people: float
    baseline_reference_people: float
    gap_before: float
    gap_after: float
    error: float  # the standard error of the change

    @property
    def change(self) -> float:
        return self.gap_after - self.gap_before

    @property
    def counts(self) -> dict[str, float]:
        return {name: getattr(self, name) for name in self._fields if name.endswith("people")}


class Share(NamedTuple):
    cause: str
    feature: str
    contribution: float
    error: float

    @property
    def interval(self) -> dict[str, float]:
        reach = Z_95 * self.error
        return {"low": self.contribution - reach, "high": self.contribution + reach}

    @property
    def label(self) -> str:
        if self.cause == "unexplained":
            return "Unexplained"
        if self.cause == "mix":
            return f"Who applied: {self.feature or 'features together'}"
        return f"Rule on {self.feature}" if self.feature else "Standard for everyone"


@dataclass(frozen=True)
class Split:
    """One group's change in shares that add up to it."""

    gap: GapChange
    shares: list[Share]
    totals: list[Share]  # by cause
    rules: list[dict[str, Any]]
    reason: str  # why nothing could be attributed

    @classmethod
    def of(cls, gap: GapChange, comparison: Mapping[str, Any]) -> Self:
        found = {(one["attribute"], one["group"]): one for one in comparison.get("groups", ())}
        own, base = found.get((gap.attribute, gap.group)), found.get((gap.attribute, gap.reference))
        if own is None or base is None:
            whole = [Share("unexplained", "", gap.change, gap.error)]
            reason = comparison.get("reason", "The group is too rare to trace its gap to a cause.")
            return cls(gap, whole, whole, [], reason)
        change = np.subtract(own["change"], base["change"])
        variance = np.add(own["variance"], base["variance"]) + change**2 * comparison["doubts"]
        covariance = np.add(own["covariance"], base["covariance"])
        # A sample's change is not quite the full counts'. Each part takes its own share of that
        # sampling error, by regression on the total, and none is left to read as unexplained.
        parts = slice(-len(CAUSES))
        if (noise := covariance[parts].sum()) > 0:
            change += (gap.change - change[parts].sum()) * covariance / noise
        change[[-len(CAUSES) - 1, -1]] += gap.change - change[parts].sum()
        shares = [
            Share(cause, feature or "", float(size), math.sqrt(doubt))
            for (cause, feature), size, doubt in zip(
                comparison["parts"], change, variance, strict=True
            )
        ]
        return cls(gap, shares[parts], shares[-len(CAUSES) :], comparison["rules"], "")

    def causes(self) -> list[dict[str, Any]]:
        """Rows of causes.csv. Every cause has one, so that none found reads as 0."""
        named = {share.cause for share in self.shares}
        shares = self.shares + [
            Share(cause, "", 0, math.nan) for cause in CAUSES if cause not in named
        ]
        return [
            {"attribute": self.gap.attribute, "group": self.gap.group}
            | {"cause": share.cause, "feature": share.feature, "contribution": share.contribution}
            | share.interval
            | self.gap.counts
            for share in sorted(shares, key=lambda share: CAUSES.index(share.cause))
        ]

    def bars(self) -> list[dict[str, Any]]:
        *explained, unexplained = self.shares
        explained.sort(key=lambda share: -abs(share.contribution))
        bars = []
        for cause in CAUSES[:2]:
            shown = [
                s
                for s in explained[:_MOST_BARS]
                if s.cause == cause and abs(s.contribution) >= 1e-3
            ]
            rest = [share for share in explained if share.cause == cause and share not in shown]
            bars += [(share, share.label) for share in shown]
            if rest:
                size, error = (
                    sum(s.contribution for s in rest),
                    math.hypot(*(s.error for s in rest)),
                )
                label = "Who applied" if cause == "mix" else "Rules"
                bars.append((Share(cause, "", size, error), f"{label}: other" if shown else label))
        bars.append((unexplained, unexplained.label))
        ends = self.gap.gap_before + np.cumsum([0] + [share.contribution for share, _ in bars])
        return [
            {"attribute": self.gap.attribute, "group": self.gap.group, "cause": share.cause}
            | {"feature": share.feature, "label": label, "contribution": share.contribution}
            | share.interval
            | {"start": start, "end": end}
            for (share, label), start, end in zip(bars, ends, ends[1:], strict=False)
        ]

    @property
    def is_beyond_chance(self) -> bool:
        return abs(self.gap.change) > Z_95 * self.gap.error

    @property
    def main(self) -> Share | None:
        """The largest share of the largest cause, if that cause is clear of chance."""
        if self.reason or min(self.gap.counts.values()) < MIN_GROUP:
            return None
        way = math.copysign(1, self.gap.change)
        total = max(self.totals, key=lambda share: way * share.contribution)
        needed = max(Z_95 * total.error, _LEAST_MAIN_SHARE * abs(self.gap.change))
        if way * total.contribution <= needed or not self.is_beyond_chance:
            return None
        own = [share for share in self.shares if share.cause == total.cause]
        return max(own, key=lambda share: way * share.contribution)

    def sentence(self, since: date | None = None, has_days: bool = True) -> str:
        """Why the gap moved, safe to publish. `since` is the start of a finding."""
        gap, main = self.gap, self.main
        if self.reason:
            return f"No clear cause. {self.reason}"
        if min(gap.counts.values()) < MIN_GROUP:
            return "No clear cause: too few applicants to tell."
        if not self.is_beyond_chance:
            return "No clear cause: the approval gap moved no more than chance would move it."
        grew = "grew" if abs(gap.gap_after) > abs(gap.gap_before) else "narrowed"
        if gap.gap_after * gap.gap_before < 0 and abs(gap.gap_before) > Z_95 * gap.error / 2:
            grew = "moved"
        if main is None:
            return f"No clear cause: the gap {grew} by {points(gap.change)}, and none stands out."
        size, whole = points(main.contribution, unit=False), points(gap.change)
        is_all = float(size) >= float(whole.split()[0])
        amount = f"{'all' if is_all else f'{size} of the'} {whole} by which the gap {grew}"
        if main.cause == "unexplained":
            way = "less" if main.contribution < 0 else "more"
            who = applicants(gap.attribute, gap.group)
            story = f"{who} are approved {way} often, other things being equal"
            ending = (
                f"Rules and who applied leave unexplained {amount}. Something that the features "
                "do not record may account for it."
            )
        else:
            story, ending = self._story(main), f"That explains {amount}."
            day = self._rule(main).get("since") if main.cause == "rules" else None
            if since and day and day != since.isoformat():
                since = date.fromisoformat(day)
                ending += " The rule's start is known more exactly than the gap's."
        if since is None:
            return f"{story[0].upper()}{story[1:]}. {ending}"
        return f"Since {when(since, has_days)}, {story}. {ending}"

    def _story(self, main: Share) -> str:
        if main.cause == "mix":
            how = f"in {main.feature}" if main.feature else "in several features"
            return f"who applies has changed: the groups' applicants compare differently {how}"
        feature = main.feature or "borderline cases"
        return str(self._rule(main).get("clause", f"decisions depend differently on {feature}"))

    def _rule(self, main: Share) -> dict[str, Any]:
        changed = (rule for rule in self.rules if rule["kind"] != "unchanged")
        return next((rule for rule in changed if main.feature in (rule["features"] or [""])), {})


def rule_changes(
    comparison: Mapping[str, Any], people: Mapping[Group, float], rows: tuple[int, int]
) -> tuple[RuleChange, ...]:
    """The rules, with counts scaled from the sample to `rows`, the baseline's and the period's."""
    if "rules" not in comparison:
        return ()
    groups = [Group(*group) for group in comparison["members"]]
    everyone = np.array([people.get(group, 0) for group in groups])
    scales = np.nan_to_num(divide(everyone, np.array(comparison["people"])))
    baseline_scale, scale = np.divide(rows, comparison["rows"])
    changes = []
    for rule in comparison["rules"]:
        table = pd.DataFrame(groups).drop(columns="reference")
        table = table.assign(people=everyone, covered=scales * rule["covered"])
        table = table.assign(flipped=scales * rule["flips"])
        table["flipped_share"] = divide(table["flipped"].to_numpy(), everyone)
        changes.append(
            RuleChange(
                kind=rule["kind"],
                features=tuple(rule["features"]),
                words=f"{rule['clause'][0].upper()}{rule['clause'][1:]}.",
                before=rule["before"],
                after=rule["after"],
                people=round(scale * rule["people"]),
                baseline_people=round(baseline_scale * rule["baseline_people"]),
                rate_before=rule["rate_before"],
                rate_after=rule["rate_after"],
                flipped=float(scale * rule["flipped"]),
                groups=table[everyone > 0].reset_index(drop=True),
            )
        )
    return tuple(changes)
