"""Gap findings on public files of dated decisions, and on their noise."""

from datetime import date

import pytest

from benchmarks.dated import FILES, KIVA, NEW_ORLEANS, NEW_YORK

pytestmark = pytest.mark.usefixtures("shared_data")


def of_main_group(file, counts=None):
    return [each for each in (counts or file.real).findings() if each.group == file.main_group]


def test_kivas_lasting_gap_for_men_is_one_finding_that_never_resolves():
    (finding,) = of_main_group(KIVA)
    assert (finding.kind, finding.resolved_on) == ("level", None)
    assert finding.first_seen < date(2014, 2, 1)
    assert 3.4 < finding.value < 5.5


def test_the_fall_in_new_orleans_is_found():
    (finding,) = of_main_group(NEW_ORLEANS)
    assert finding.kind == "change"
    assert date(2012, 1, 1) < finding.since < finding.first_seen < date(2015, 1, 1)


def test_no_change_in_new_york_quotes_a_fall_too_small_to_count():
    level, *changes = of_main_group(NEW_YORK)
    assert (level.kind, level.resolved_on) == ("level", None)
    assert all(each.value <= each.baseline_value - 0.03 for each in changes)


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.name)
def test_permuted_groups_keep_to_the_budget_and_a_planted_gap_lasts(file):
    assert sum(len(file.permuted(seed).findings()) for seed in range(3)) <= file.real.years
    for approval in (0.6, 0.98):
        first, *_ = of_main_group(file, file.with_lasting_gap(0, approval, 100, 365, False))
        assert first.resolved_on is None
