"""The privacy gate passes what a table declares, and nothing else."""

from dataclasses import fields, is_dataclass, replace
from datetime import date

import pandas as pd
import pytest
from support import simulated_monitor

from fftree.report.disclosure import disclose
from fftree.results.explanation import PROXIES
from fftree.results.schema import COUNT
from fftree.simulate import RuleChange, simulate
from fftree.steps.context import RunContext
from fftree.steps.pipeline import analyse
from fftree.steps.publish import publish
from fftree.warehouse import open_warehouse

SECRET = 7_654_321


def with_column(result, name):
    """`result` with one more column in every table that it holds, however deep."""
    if isinstance(result, pd.DataFrame):
        return result.assign(**{name: SECRET})
    if type(result) is tuple:
        return tuple(with_column(each, name) for each in result)
    if is_dataclass(result):
        return replace(
            result, **{f.name: with_column(getattr(result, f.name), name) for f in fields(result)}
        )
    return result


def tables(result):
    if isinstance(result, pd.DataFrame):
        yield result
    elif type(result) is tuple or is_dataclass(result):
        for each in result if type(result) is tuple else vars(result).values():
            yield from tables(each)


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    rule = RuleChange(date(2026, 3, 1), "years_in_job", below=2)
    frame = simulate(date(2026, 1, 1), days=120, per_day=120, events=[rule])
    monitor = simulated_monitor(
        tmp_path_factory.mktemp("gate"), frame, columns={"segments": ["branch"]}
    )
    monitor.ingest()
    with open_warehouse(monitor.config) as warehouse:
        context = RunContext.of(warehouse, "audit", since=rule.start)
        yield context, analyse(context)


def test_an_undeclared_column_is_not_published(audited):
    context, analysis = audited
    analysis = replace(with_column(analysis, "bankrupt"), quality=analysis.quality)
    shown = list(tables(disclose(context.config, analysis)))
    assert len(shown) > 25
    assert not any("bankrupt" in table for table in shown)
    assert all("is_withheld" in table for table in shown if "group" in table)
    for path in publish(context, analysis).folder.iterdir():
        assert b"bankrupt" not in path.read_bytes() and b"7654321" not in path.read_bytes(), path


def test_a_column_declared_as_a_count_is_rounded(audited, monkeypatch):
    context, analysis = audited
    monkeypatch.setitem(PROXIES, "bankrupt", COUNT)
    shown = disclose(context.config, with_column(analysis, "bankrupt"))
    assert set(shown.explanation.proxies["bankrupt"]) == {7_700_000}
