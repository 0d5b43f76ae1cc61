"""Over many simulated lenders, each figure in a sentence is its table's, and both are the rows'."""

import os
import re
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
from report.reading import card, number, section, tables, words
from support import simulated_monitor, write_snapshot

from fftree.simulate import MixShift, Penalty, RuleChange, simulate

START, DAYS = date(2026, 1, 1), 90
FEATURES = ["score", "dti", "years_in_job"]
SEEDS = range(6 * int(os.environ.get("FFTREE_SEEDS", "1")))


def lender(seed):
    """A rule, a penalty or a fall in scores, from the start or from some day on."""
    rng = np.random.default_rng(seed)
    day = START + timedelta(int(rng.integers(35, 60)) * (seed % 2))
    events = [
        [RuleChange(day, "years_in_job", below=2), MixShift(day, "Black", "years_in_job", -1)],
        [Penalty(day, "Black", rng.uniform(0.4, 0.6))],
        [MixShift(day, "Black", "score", -rng.uniform(70, 100))],
    ][seed // 2 % 3]
    return simulate(START, DAYS, rng.uniform(80, 130), seed, events[:1] if seed % 2 else events)


def rates(rows, first, last, finding):
    rows = rows[rows["decided_at"].between(first, last)]
    by_group = (rows["status"] == "approved").groupby(rows["race"], observed=True)
    return by_group.agg(["mean", "size"]).loc[[finding.group, finding.reference]].T.to_numpy()


def gap(finding, own, theirs):
    return own / theirs if finding.metric == "adverse_impact_ratio" else (1 - own) / (1 - theirs)


def assert_the_finding_is_its_rows(finding, html, rows):
    now, people = rates(rows, finding.measured_first, finding.measured_last, finding)
    said = re.search(r"(?:approved|denied) ([\d.]+) times", words(html))[1]
    assert float(said) == pytest.approx(gap(finding, *now), abs=0.005)
    assert float(said) == pytest.approx(finding.value, abs=0.0051)
    assert f"ratio {finding.value:.2f} (95% interval {finding.low:.2f} to" in words(html)

    [table] = tables(html, "figures")
    shown = np.array([[number(cell) for cell in row[1:]] for row in table])
    assert shown[0] == pytest.approx(now, abs=0.0051)
    assert shown[-1] == pytest.approx(people, abs=5)
    expected = now[1]
    if finding.kind == "change":
        before, _ = rates(rows, finding.baseline_first, finding.baseline_last, finding)
        assert shown[1] == pytest.approx(before, abs=0.0051)
        usual = gap(finding, *before)
        assert number(re.search("(down|up) from .*", finding.summary)[0]) == round(usual, 2)
        is_of_approvals = finding.metric == "adverse_impact_ratio"
        expected = now[1] * min(usual, 1) if is_of_approvals else 1 - (1 - now[1]) * max(usual, 1)
    lost = number(re.search("about .* fewer approvals", finding.summary)[0])
    assert lost == pytest.approx(people[0] * (expected - now[0]), abs=5.5, rel=0.05)

    [units] = tables(html, "ranking")
    newest = finding.measured_last if pd.isna(finding.waiting_since) else rows["decided_at"].max()
    for heading, _, rate, ratio, *_ in units:
        name, _, day = heading.partition(" as of ")
        last = pd.Timestamp(day or newest)
        own, _ = rates(rows[rows["branch"] == name], finding.measured_first, last, finding)
        reach = 0.051 if "about" in rate else 0.0051
        assert (number(rate), number(ratio)) == pytest.approx((own[0], own[0] / own[1]), abs=reach)
    return now[0] - now[1]


def assert_the_cause_is_its_chart(finding, html, size):
    why = words(html.split("Why:</strong>")[1].split("</p>")[0])
    [bars] = tables(html, "waterfall" if finding.kind == "change" else "division")
    *parts, whole = (number(row[1]) for row in bars)
    assert whole == pytest.approx(100 * size, abs=0.51)
    if finding.kind == "change":
        before, *parts, change = parts
        part, total = re.search(r"(all|\d+ of the) (\d+) points", why).groups()
        assert (float(total), before + change) == (-change, pytest.approx(whole, abs=1))
        whole = change
    else:
        total, part = re.search(r"Of the ([\d.]+) points .*? rates.*?, (\S+)", why).groups()
        assert float(total) == -whole
        left = re.search(r"leave ([\d.]+) unaccounted", why)
        assert left is None or float(left[1]) == -parts[-1]
    assert sum(parts) == pytest.approx(whole, abs=0.9)
    if part == "all":
        assert min(parts) <= whole + 1
    elif part != "no":
        assert any(abs(number(part) + each) <= 0.55 for each in parts)
    return why


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_each_figure_in_a_sentence_equals_its_table(tmp_path, seed):
    frame = lender(seed)
    columns = {"features": FEATURES, "controls": [], "segments": ["branch"]}
    changes = {"sensitive": {"sex": None, "age": None}, "surrogate": {"max_depth": 3}}
    monitor, nights = simulated_monitor(tmp_path, columns=columns, **changes), frame["decided_at"]
    # A third of the lenders report twice, so that the second night's small groups wait.
    is_waiting = seed % 3 == 1
    frame = frame[nights <= "2026-03-28"] if is_waiting else frame
    for night, rows in frame.groupby(is_waiting & (nights == "2026-03-28")):
        write_snapshot(tmp_path, rows, f"{night}.csv")
        path = monitor.run().publication.page
    page, rows = path.read_text(), frame[frame["status"] != "withdrawn"]
    findings = pd.read_csv(path.with_name("findings.csv"))
    [finding, *_] = findings.query("group == 'Black' and state == 'open'").itertuples()
    assert finding.kind == ("change" if seed % 2 else "level")
    assert pd.notna(finding.waiting_since) or seed not in (1, 4)  # others may bring news

    html = card(page, finding.id)
    why = assert_the_cause_is_its_chart(
        finding, html, assert_the_finding_is_its_rows(finding, html, rows)
    )
    for place in ("summary", "findings"):
        assert finding.summary in words(section(page, place))
    for place in ("summary", "causes"):
        assert why in words(section(page, place))
    assert tables(html, "ranking")[0] in tables(section(page, "segments"), "ranking")
    [grid, *_] = tables(section(page, "groups"), "grid")
    [place] = (at for at, row in enumerate(grid) if row[0].split(" as of ")[0] == "Black")
    own = grid[place + 1] if grid[place + 1][0].startswith("Open finding") else grid[place]
    assert any(cell.startswith(f"{finding.value:.2f} ") for cell in own)

    for figure in section(page, "drift").split("<figure")[1:]:
        label, *said = re.search(r"“(.*)” went from (\d+%) to (\d+%)", words(figure)).groups()
        [bins] = tables(figure, "shares")
        assert [label, *said] in [[cell.replace("about ", "") for cell in row] for row in bins]
