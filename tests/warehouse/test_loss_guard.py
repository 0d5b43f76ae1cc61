"""A load that would cost many decisions waits for someone to confirm it. Corrections do not."""

from datetime import date, timedelta

import pandas as pd
import pytest
from warehouse.lender import NO_ID, Lender, applications

from fftree.errors import ConfigError, DataError
from fftree.sources import convert
from fftree.warehouse import pending

BOOK = applications(1500).replace("Métis", "Asian")
INVERTED = BOOK.replace({"status": {"yes": "no", "no": "yes"}})
FIRST, SECOND = "2025-03-01.csv", "2025-03-02.csv"
FULL = {"source": {"mode": "full"}}
FULL_WITHOUT_IDS = {**FULL, "columns": NO_ID}


def counts(frame):
    table = pd.crosstab(frame["race"], frame["status"])
    return {race: (row["yes"], row["no"]) for race, row in table.iterrows()}


@pytest.mark.parametrize(
    ("changes", "name", "frame", "words"),
    [
        ({}, FIRST, BOOK[:200], "it has 200 rows, and would remove 1,1"),
        (FULL, SECOND, BOOK[BOOK["race"] != "Black"], "would remove"),
        (FULL_WITHOUT_IDS, SECOND, BOOK[::2], "would remove"),
        ({}, SECOND, INVERTED, "100% of all decisions"),
        (FULL_WITHOUT_IDS, SECOND, INVERTED, "would remove"),
        (FULL, SECOND, BOOK.drop(BOOK.query("race == 'Black' and status == 'no'").index[::2]),
         "% of all denials with race Black"),
    ],
)  # fmt: skip
def test_a_large_loss_is_set_aside_until_confirmed(tmp_path, changes, name, frame, words):
    lender = Lender(tmp_path, **changes)
    lender.deliver(FIRST, BOOK)
    (failure,) = lender.deliver(name, frame).failures
    assert words in failure.cause
    assert f"`fftree confirm monitor.toml {name}`" in failure.cause
    assert lender.counts() == counts(BOOK)
    assert lender.confirm(name).loaded == (name,)
    assert (lender.ingest().failures, lender.counts()) == ((), counts(frame))
    assert lender.quality().snapshots["cause"].tolist() == ["", "confirmed on request"]


@pytest.mark.parametrize("changes", [{}, FULL, FULL_WITHOUT_IDS])
def test_ordinary_corrections_pass(tmp_path, changes):
    lender = Lender(tmp_path, **changes)
    lender.deliver(FIRST, BOOK)
    corrected = BOOK.replace("gone", "yes")  # Pending applications are decided.
    corrected[::30] = INVERTED[::30]
    corrected.loc[7::50, "day"] += pd.Timedelta(days=1)
    assert not lender.deliver(SECOND, corrected).failures
    assert lender.counts() == counts(corrected)


@pytest.mark.slow
@pytest.mark.parametrize("changes", [{}, FULL_WITHOUT_IDS])
def test_whole_extracts_may_alternate_with_recent_ones(tmp_path, changes):
    lender, is_recent = Lender(tmp_path, **changes), BOOK["day"] >= "2025-01-30"
    for night, frame in enumerate([BOOK, BOOK[is_recent], BOOK[1:], INVERTED[is_recent]], 1):
        assert bool(lender.deliver(f"2025-03-0{night}.csv", frame).failures) == (night == 4)
    lender.confirm("2025-03-04.csv")
    assert lender.deliver("2025-03-05.csv", BOOK[2:]).failures  # It would undo that correction.


def test_snapshots_of_one_load_are_judged_against_each_other(tmp_path):
    lender = Lender(tmp_path)
    BOOK.to_csv(lender.path(FIRST), index=False)
    INVERTED.to_csv(lender.path(SECOND), index=False)
    second, third = lender.deliver("2025-03-03.csv", INVERTED[1:]).failures
    assert "rewrite" in second.cause
    assert f"repeats {SECOND}" in third.cause
    assert not lender.confirm(SECOND).failures


@pytest.mark.parametrize("order", [[(2024, 2025)], [(2024,), (2025,)], [(2025,), (2024,)]])
def test_ids_that_start_again_are_named(tmp_path, order):
    lender = Lender(tmp_path)
    for years in order:
        for year in years:
            frame = applications(300, seed=year)
            frame["day"] += pd.DateOffset(years=year - 2025)
            frame.to_csv(lender.path(f"{year}-12-31.csv"), index=False)
        failures = lender.ingest().failures
    assert [each.snapshot for each in failures] == [f"{year}-12-31.csv"]
    assert "Ids seem to be used again" in failures[0].cause


def test_confirmation_holds_only_for_the_bytes_that_were_judged(tmp_path):
    lender = Lender(tmp_path)
    lender.deliver(FIRST, BOOK)
    with pytest.raises(ConfigError, match="nothing to confirm"):
        lender.confirm(FIRST)
    lender.deliver(FIRST, BOOK[:1000])
    BOOK[:0].to_csv(lender.path(FIRST), index=False)
    with pytest.raises(DataError, match=r"still set aside.* no rows"):
        lender.confirm(FIRST)
    assert lender.counts() == counts(BOOK)


def test_a_new_column_rewrites_nothing_and_hides_no_loss(tmp_path):
    lender = Lender(tmp_path)
    lender.deliver(FIRST, BOOK)
    lender.path(FIRST).unlink()
    lender.change(columns={"keep": ["branch"]})
    assert lender.deliver(SECOND, INVERTED.assign(branch="North")).failures
    assert not lender.deliver(SECOND, BOOK.assign(branch="North")).failures


@pytest.mark.parametrize(
    ("undated", "words"),
    [
        ("status == 'no'", "most of those are denials,"),
        ("race == 'Black'", "most of those are decisions with race Black,"),
        ("income > 0", None),
    ],
)
def test_rejections_must_not_fall_on_one_decision_or_group(tmp_path, undated, words):
    lender, frame = Lender(tmp_path), BOOK.astype({"day": str})
    lender.load("earlier.csv", "X,2024-12-01,yes,White,1")
    frame.loc[frame.query(undated).index[:50], "day"] = "unknown"
    failures = lender.deliver(FIRST, frame).failures
    assert [words in each.cause for each in failures] == ([True] if words else [])
    if words:
        assert lender.confirm(FIRST).rejected == 50
    assert not lender.deliver(SECOND, frame[:-1]).failures  # They were accepted already.


def test_a_file_that_ends_inside_its_last_label(tmp_path):
    text = BOOK[["id", "day", "status", "income", "race"]].to_csv(index=False)
    whole = text[: text.rindex(",Black") + 6]
    lender = Lender(tmp_path)
    lender.path("a.csv").write_text(whole[:-2])
    with pytest.raises(DataError, match="ends in the middle of a value of 'race'"):
        lender.ingest()
    assert lender.confirm("a.csv").loaded == ("a.csv",)
    lender.path("a.csv").write_text(whole)
    assert lender.ingest().loaded == ("a.csv",)


def test_a_file_overwritten_nightly_in_a_dated_folder_adds_up(tmp_path):
    lender, frame = Lender(tmp_path, source={"path": "in/**/*.csv"}), applications(200, days=3)
    lender.path("2025-01").mkdir()
    for _, rows in frame.groupby("day"):
        assert not lender.deliver("2025-01/latest.csv", rows).failures
    assert lender.counts() == counts(frame)
    lender.deliver("2025-01/latest.csv", rows[:-3])  # The same night again replaces it.
    assert lender.counts() == counts(frame[:-3])


def test_rows_that_an_extract_no_longer_lists_are_reported(tmp_path):
    lender, purged = Lender(tmp_path), BOOK[100::10]
    lender.deliver(FIRST, BOOK)
    lender.deliver(SECOND, BOOK.drop(purged.index))
    assert lender.quality().omitted == (purged["status"] != "gone").sum()
    lender.change(**FULL).ingest()
    assert (lender.quality().omitted, lender.counts()) == (0, counts(BOOK.drop(purged.index)))


def test_a_row_dated_in_the_future_is_loaded_once_due(tmp_path, monkeypatch):
    class Later(date):
        @classmethod
        def today(cls):
            return date.today() + timedelta(5)

    lender = Lender(tmp_path)
    rows = [f"{n},{date.today() + timedelta(n)},yes,White,{n}" for n in (0, 1, 5)]
    assert lender.load("a.csv", *rows).rejected == 1
    assert lender.ingest().loaded == ()
    for module in convert, pending:
        monkeypatch.setattr(module, "date", Later)
    assert lender.ingest().loaded == ("a.csv",)
    assert (lender.ingest().loaded, lender.incomes()) == ((), [0, 1, 5])


def test_the_file_that_passes_the_limit_of_groups_is_set_aside(tmp_path):
    lender = Lender(tmp_path)
    for name in "abc":
        labels = ["White"] if name == "c" else [f"{name}{n}" for n in range(60)]
        lender.write(f"{name}.csv", *(f"{each},2025-01-01,yes,{each},1" for each in labels))
    ingest = lender.ingest()
    assert ingest.loaded == ("a.csv", "c.csv")
    assert "limit of 100 groups" in ingest.failures[0].cause
