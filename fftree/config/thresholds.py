"""The sizes at which a gap is worth a review."""

from pydantic import Field

from fftree.config.section import Section


class Thresholds(Section):
    """Each key but the last two is the name of the metric that it limits."""

    adverse_impact_ratio: float = Field(default=0.8, gt=0, le=1)
    denial_ratio: float = Field(default=1.5, ge=1)
    left_out_difference: float = Field(default=0.05, ge=0, lt=1)
    adjusted_denial_odds_ratio: float = Field(default=1.25, ge=1)
    within_segment_denial_odds_ratio: float = Field(default=1.5, ge=1)
    score_standardised_difference: float = Field(default=0.3, ge=0)
    override_approval_rate_difference: float = Field(default=0.05, ge=0, lt=1)
    override_denial_rate_difference: float = Field(default=0.05, ge=0, lt=1)
    reason_share_difference: float = Field(default=0.15, ge=0, lt=1)
    bad_rate_difference: float = Field(default=0.05, ge=0, lt=1)
    true_positive_rate_difference: float = Field(default=0.1, ge=0, lt=1)
    false_positive_rate_difference: float = Field(default=0.1, ge=0, lt=1)
    standardised_price_difference: float = Field(default=0.2, ge=0)
    adjusted_standardised_price_difference: float = Field(default=0.1, ge=0)
    adverse_impact_ratio_change: float = Field(default=0.03, gt=0, lt=1)
    false_alarms_per_year: float = Field(default=1, gt=0)
