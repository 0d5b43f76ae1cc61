import json
import shutil
from datetime import date

import pandas as pd
import pytest
from support import simulated_monitor, write_snapshot

from fftree.errors import ConfigError, FFTreeError
from fftree.simulate import Penalty, RuleChange, simulate
from fftree.steps.reproduce import reproduce

START, FIRST, LAST = date(2026, 1, 1), date(2026, 3, 10), date(2026, 4, 20)
COLUMNS = {"segments": ["branch"], "keep": ["officer"]}


@pytest.fixture(scope="module")
def table():
    events = [RuleChange(FIRST, "years_in_job", below=2), Penalty(START, "Hispanic", 0.15)]
    table = simulate(START, 120, 200, events=events)
    table["application_id"] = "=" + table["application_id"]
    return table.assign(officer=table.index % 3)


@pytest.fixture(scope="module")
def monitor(tmp_path_factory, table):
    monitor = simulated_monitor(tmp_path_factory.mktemp("audit"), table, columns=COLUMNS)
    monitor.run()
    return monitor


@pytest.fixture(scope="module")
def run(monitor):
    return monitor.audit(FIRST, LAST, {"branch": ["North", "South"]})


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def gap(table, first, last):
    rows = table[
        table["decided_at"].between(str(first), str(last)) & (table["status"] != "withdrawn")
    ]
    rates = (rows["status"] == "approved").groupby(rows["race"]).mean()
    return rates["Black"] - rates["White"]


def test_an_audit_covers_its_dates_and_filter_against_the_year_before(run, table):
    table = table[table["branch"].isin(["North", "South"])]
    black = run.explanation.comparison.gaps.set_index("group").loc["Black"]
    assert black["gap_after"] == pytest.approx(gap(table, FIRST, LAST))
    assert black["gap_before"] == pytest.approx(gap(table, START, date(2026, 3, 9)))
    assert (black["main_cause"], black["main_feature"]) == ("rules", "years_in_job")
    whole = run.measurement.whole.query("group == 'Black' and metric == 'approval_rate_difference'")
    assert whole["value"].item() == pytest.approx(black["gap_after"])


@pytest.mark.slow
def test_a_baseline_may_come_later_and_nightly_results_stay_as_they_were(monitor, table):
    latest = monitor.config.workspace / "reports" / "latest"
    before, findings = contents(latest), monitor.measure().findings
    audited = monitor.audit(
        START, date(2026, 2, 28), {"officer": "1", "sex": "female"}, (FIRST, LAST)
    )
    [rule] = [one for one in audited.explanation.comparison.rule_changes if one.kind != "unchanged"]
    assert (rule.kind, rule.features) == ("removed", ("years_in_job",))
    assert contents(latest) == before
    pd.testing.assert_frame_equal(monitor.measure().findings, findings)
    assert reproduce(audited.bundle).matches


def test_ids_stand_only_in_the_file_review_list_and_never_as_formulas(run, monitor):
    reports = monitor.config.workspace / "reports"
    pairs = pd.read_csv(run.file_review)
    assert len(pairs) == run.audit.file_review["pairs"].sum() > 50
    assert pairs["denied_id"].str.startswith("'=A").all()
    assert reports not in run.file_review.parents and reports not in run.bundle.parents
    one = pairs["denied_id"][0].lstrip("'=").encode()
    for folder in (run.bundle, run.publication.folder):
        assert not any(one in content for content in contents(folder).values())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((FIRST, LAST, {"brnch": "North"}), "brnch.*branch"),
        ((FIRST, LAST, {"branch": "Nowhere"}), "Nowhere"),
        ((FIRST, LAST, {"application_id": "=A00000001"}), "would publish an id"),
        ((FIRST, LAST, None, (START, FIRST)), "shares days"),
        ((FIRST, LAST, None, (date(2020, 1, 1), date(2020, 2, 1))), "holds no decision"),
        ((date(2020, 1, 1), date(2020, 2, 1)), "2020-02-01"),
        ((date(2030, 1, 1), date(2030, 2, 1)), "2030-0"),
    ],
)
def test_a_scope_that_holds_nothing_is_a_clear_error(monitor, arguments, message):
    with pytest.raises(FFTreeError, match=message):
        monitor.audit(*arguments)


def test_a_filter_that_leaves_one_group_or_one_day_still_gives_a_report(monitor):
    audited = monitor.audit(FIRST, FIRST, {"race": "Black"})
    assert audited.publication.page.is_file() and "subgroups" in audited.audit.reasons


@pytest.mark.slow
def test_runs_and_audits_reproduce_after_corrections_new_settings_and_a_move(
    run, monitor, table, tmp_path
):
    home = monitor.config.workspace.parent
    shutil.copytree(home, tmp_path, dirs_exist_ok=True)
    write_snapshot(tmp_path, table[::7].assign(status="denied"), "corrections-2026-05-02.csv")
    later = simulated_monitor(
        tmp_path, columns=COLUMNS | {"features": ["score", "dti"]}, period="quarter"
    )
    later.ingest()
    metrics = later.measure().metrics
    for record in (run.bundle.relative_to(home), "workspace/reports/latest/manifest.json"):
        result = reproduce(tmp_path / record)
        assert result.matches and result.compared["causes.csv"] > 50, result.differences
    pd.testing.assert_frame_equal(later.measure().metrics, metrics)


def test_a_record_that_does_not_match_says_how(run, tmp_path):
    bundle = shutil.copytree(run.bundle, tmp_path / "bundle")
    record = json.loads((bundle / "manifest.json").read_text())
    record["configuration"]["thresholds"]["adverse_impact_ratio"] = 0.5
    record["versions"]["numpy"] = "1.0"
    (bundle / "manifest.json").write_text(json.dumps(record))
    (bundle / "subgroups.csv").write_text("edited")
    result = reproduce(bundle)
    assert not result.matches and result.notes[0].startswith("numpy was 1.0")
    assert "subgroups.csv has been changed since it was written." in result.differences
    assert any(
        line.startswith("metrics.csv differs in") and "threshold" in line
        for line in result.differences
    )


@pytest.mark.parametrize("content", [None, "", "[]", '{"format": 2}'])
def test_a_file_that_is_no_manifest_is_refused(tmp_path, content):
    if content is not None:
        (tmp_path / "manifest.json").write_text(content)
    with pytest.raises(ConfigError, match="bundle"):
        reproduce(tmp_path)
