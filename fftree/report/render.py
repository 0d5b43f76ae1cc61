"""Templates to bytes. Everything put into a page is escaped."""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from fftree.findings.acknowledgement import DISPOSITIONS
from fftree.metrics.threshold_test import STATUSES
from fftree.report.filters import FILTERS
from fftree.report.stories import SEE_FINDING

_SEE_FINDING = "See finding", "Within the threshold by itself, but no pass while a finding is open."


def render(template: str, **values: object) -> bytes:
    return _environment().get_template(template).render(**values).encode()


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("fftree.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(FILTERS)
    environment.tests["known"] = lambda value: value == value  # NaN and NaT differ from themselves
    environment.globals.update(
        STATUSES=STATUSES | {SEE_FINDING: _SEE_FINDING}, DISPOSITIONS=DISPOSITIONS
    )
    return environment
