"""The tables that look behind the metrics: at the lender's score, and inside the regressions."""

from dataclasses import dataclass

import pandas as pd

from fftree.results.schema import (
    COVERED,
    ESTIMATE,
    FIGURE,
    INTERVAL,
    LABEL,
    P_VALUE,
    PEOPLE,
    RATIO,
    SETTING,
    WHO,
    Schema,
)

# The adverse impact ratio if the score alone decided, with the cut-off at each of its deciles.
SCORE_CUTOFFS = Schema(
    **WHO,
    decile=SETTING,  # 1 denies the worst tenth
    cutoff=SETTING,  # the worst score that passes
    **dict.fromkeys(("people", "reference_people"), PEOPLE),
    **dict.fromkeys(("ratio", "low", "high"), RATIO),
)
# How well the score foretells which loans go bad. The reference has a row too.
SCORE_PERFORMANCE = Schema(
    **WHO,
    people=PEOPLE,
    bad=COVERED,
    **dict.fromkeys(("auc", "auc_low", "auc_high"), FIGURE),
    # The odds of going bad over those of reference borrowers with like scores: 1 if calibrated.
    **dict.fromkeys(("odds_ratio", "odds_ratio_low", "odds_ratio_high"), RATIO),
)
CALIBRATION = Schema(**WHO, band=LABEL, people=PEOPLE, bad_rate=FIGURE, **INTERVAL)

# `metric` and `attributes` name a regression: what it adjusts, and for whose groups.
REGRESSIONS = Schema(
    metric=LABEL,
    attributes=LABEL,
    method=LABEL,
    people=PEOPLE,  # the rows used
    terms=SETTING,
    r_squared=FIGURE,  # McFadden's, for a logistic one
)
COEFFICIENTS = Schema(
    metric=LABEL,
    attributes=LABEL,
    factor=LABEL,  # a control or an attribute; empty for the intercept
    term=LABEL,  # its category, band or group; empty for a number, whose coefficient is per unit
    against=LABEL,
    people=PEOPLE,  # those in the category
    **dict.fromkeys(("coefficient", "error"), ESTIMATE),
    p_value=P_VALUE,
)

# A gap in approval rates, divided. A group's contributions on one basis add up to its `gap`.
STANDING_GAPS = Schema(
    basis=LABEL,  # "features" or "controls"
    **WHO,
    **dict.fromkeys(("people", "reference_people"), PEOPLE),
    gap=FIGURE,
    factor=LABEL,  # a feature, a control or another attribute; empty for what they leave
    contribution=FIGURE,
    **INTERVAL,
)


@dataclass(frozen=True)
class Scores:
    cutoffs: pd.DataFrame  # SCORE_CUTOFFS, for the measurement's `overall_span`
    performance: pd.DataFrame  # SCORE_PERFORMANCE, for its `outcome_span`
    calibration: pd.DataFrame  # CALIBRATION, likewise


@dataclass(frozen=True)
class Examination:
    """The regressions behind an audit's adjusted results."""

    regressions: pd.DataFrame  # REGRESSIONS
    coefficients: pd.DataFrame  # COEFFICIENTS
