"""What counts as drift."""

from pydantic import Field

from fftree.config.section import Section


class DriftSettings(Section):
    threshold: float = Field(default=0.1, gt=0)
