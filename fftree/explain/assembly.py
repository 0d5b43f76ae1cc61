"""Builds the results about trees that the report reads from what the jobs stored."""

from functools import partial
from typing import Any

from fftree.config import MonitorConfig
from fftree.config.codes import column_key
from fftree.explain import effect_words
from fftree.explain.alternatives import Alternative, AlternativeSearch
from fftree.explain.applications import decide
from fftree.explain.fair import PeriodTrees
from fftree.explain.nodes import TreeDescription
from fftree.explain.trees import PolicyScores
from fftree.periods import Span
from fftree.results.explanation import (
    ALTERNATIVE_GROUPS,
    FRONTIER,
    NODE_GROUPS,
    Alternatives,
    CarriedOver,
    FairPolicy,
    Surrogate,
    Unavailable,
)

_INFERRED = (
    "Today's rules are inferred from the decisions, so check them against the written policy. "
    "Each alternative is applied without exceptions, and knows only the features."
)
_SCORE_IS_NO_FEATURE = (
    "The model's score is not among columns.features, so a scorecard of the features stands in "
    "for it."
)


def why_not_faithful(scores: PolicyScores | Unavailable) -> str:
    if isinstance(scores, Unavailable):
        return scores.reason
    if scores.explains:
        return ""
    return (
        "The features say too little about the decisions for a tree to explain them. On "
        f"applications it did not learn from, it agrees with {scores.agreement:.0%} of them, "
        f"and always guessing the commoner decision agrees with {scores.guess_agreement:.0%}."
    )


def surrogate(scores: PolicyScores, tree: TreeDescription | None, span: Span) -> Surrogate:
    return Surrogate(
        span=span,
        nodes=tree.nodes if tree else (),
        trained_on=scores.trained_on,
        people=scores.people,
        agreement=scores.agreement,
        guess_agreement=scores.guess_agreement,
        approval_rate=scores.approval_rate,
        lender_approval_rate=scores.lender_approval_rate,
        node_groups=tree.node_groups if tree else NODE_GROUPS.table(),
        groups=scores.groups,
        tree_json=scores.policy.tree_json,
    )


def fair_policy(config: MonitorConfig, found: Alternative, span: Span) -> FairPolicy:
    assert found.words
    return FairPolicy(
        **vars(surrogate(found.scores, found.tree, span)),
        change=found.change,
        rules=found.words,
        decide=partial(decide, config, found.scores.policy),
    )


def fair_tree(search: AlternativeSearch | Unavailable) -> Alternative | Unavailable:
    """The frontier's tree at `surrogate.max_gap`."""
    if isinstance(search, Unavailable):
        return search
    return next((each for each in search.frontier if each.is_fair), Unavailable(search.why_no_tree))


def fit_row(period: str, trees: PeriodTrees) -> dict[str, Any]:
    """A row of FITS."""
    faithful, fair = trees.faithful, trees.fair
    row = vars(faithful) | {"period": period, "reason": why_not_faithful(faithful)}
    if isinstance(fair, Unavailable):
        return row | {"reason": row["reason"] or fair.reason}
    gaps = {"fair_worst_gap": fair.worst("gap"), "lender_worst_gap": fair.worst("lender_gap")}
    return row | gaps | {"fair_agreement": fair.agreement}


def alternatives(
    config: MonitorConfig, search: AlternativeSearch, span: Span, outcome_span: Span | None
) -> Alternatives:
    rows, groups = [], []
    for number, each in enumerate(search.frontier, 1):
        worst = {
            f"{whose}worst_{figure}": each.scores.worst(whose + figure)
            for whose in ("", "lender_")
            for figure in ("gap", "ratio")
        }
        own = {"alternative": number, "is_candidate": each.is_candidate}
        rows.append(vars(each) | vars(each.scores) | each.performance | worst | own)
        groups.append(each.scores.groups.assign(alternative=number))
    chosen = next((each for each in search.frontier if each.is_candidate), None)
    covers_denied = bool(config.outcome and config.outcome.covers_denied)
    return Alternatives(
        span=span,
        target=config.surrogate.target,
        frontier=FRONTIER.table(rows),
        groups=ALTERNATIVE_GROUPS.joined(groups),
        candidate=fair_policy(config, chosen, span) if chosen else None,
        summary=_candidate_summary(chosen, covers_denied)
        if chosen
        else f"No alternative is put forward: {search.why_none}.",
        caution=_caution(config, covers_denied, has_loans=bool(search.frontier[0].performance)),
        outcome_span=outcome_span,
    )


def _caution(config: MonitorConfig, covers_denied: bool, has_loans: bool) -> str:
    cautions, score = [_INFERRED], config.model.score
    if score and column_key(score) not in map(column_key, config.columns.features):
        cautions.append(_SCORE_IS_NO_FEATURE)
    if config.surrogate.target == "outcome" and not covers_denied:
        cautions.append(
            "The trees learnt risk from booked loans alone, and suppose that it runs the same way "
            "among those who were denied."
        )
    no_loans = "No loan's outcome is known, so neither is any alternative's credit risk."
    return " ".join(
        [*cautions, effect_words.unknown_risk(covers_denied) if has_loans else no_loans]
    )


def _candidate_summary(chosen: Alternative, covers_denied: bool) -> str:
    scores = chosen.scores
    compared = effect_words.quotable(scores.groups)
    told = [row for row in compared if f"{row.attribute}: {row.group}" == chosen.helps]
    clauses = [*map(effect_words.movement, told)]
    clauses.append(
        f"{scores.approval_rate:.1%} are approved against {scores.lender_approval_rate:.1%} today"
    )
    clauses.append(f"and {effect_words.worst_off(compared, told)}")
    sentences = [f"{chosen.change}: {', '.join(clauses)}."]
    if not any(row.change_low > 0 for row in told):
        sentences.append(
            "The applications that were held out to confirm the gain do not show it clearly."
        )
    return " ".join([*sentences, effect_words.risk(chosen.performance, covers_denied)]).rstrip()


def carried_over(now: PolicyScores, then: PolicyScores, span: Span) -> CarriedOver:
    summary = (
        f"On these applicants, the earlier fair tree approves {now.approval_rate:.1%}, against "
        f"the lender's {now.lender_approval_rate:.1%}"
    )
    if compared := effect_words.quotable(now.groups):
        summary += f", and {effect_words.worst_off(compared, [])}."
    else:
        summary += ". There are too few of them to tell whether its fairness lasts."
    earlier = then.groups[["attribute", "group", "gap", "people"]]
    groups = now.groups.merge(earlier, "left", on=["attribute", "group"], suffixes=("", "_then"))
    rates = now.approval_rate, now.lender_approval_rate
    return CarriedOver(span, now.people, now.agreement, *rates, groups, summary)
