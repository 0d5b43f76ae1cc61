"""No decision is lost or counted twice, however snapshots arrive."""

import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from warehouse.lender import HEADER, NO_ID, Lender, applications

from fftree.errors import ConfigError, DataError

OUTCOME = {"column": "bad", "good": [0], "bad": [1], "matures_after_days": 100}


def row(id, income, day=5, status="yes"):
    return f"{id},2025-01-{day:02},{status},White,{income}"


def test_the_newest_version_counts_and_earlier_ones_are_kept(tmp_path):
    lender = Lender(tmp_path)
    first = lender.load("2025-02-01.csv", row("007", 1), row("B", 1)).known_at
    lender.load("2025-02-03.csv", row("7", 3, day=6, status="no"))
    lender.load("2025-02-02.csv", row("007", 2), row("B", 2))  # late
    assert lender.column("features:income") == {"7": 3, "B": 2}
    assert lender.counts() == {"White": (1, 1)}
    assert lender.counts(known_at=first) == {"White": (2, 0)}
    snapshots = lender.quality().snapshots
    assert snapshots[["rows", "decided", "superseded"]].to_numpy().tolist() == [
        [2, 0, 2],
        [1, 1, 0],
        [2, 1, 1],
    ]


def test_undated_files_are_ordered_by_their_runs_and_copies_change_nothing(tmp_path):
    lender = Lender(tmp_path)
    lender.load("z.csv", row("A", 1))
    known_at = lender.load("a.csv", row("A", 2)).known_at
    again = lender.load("z (copy).csv", row("A", 1))
    assert (again.loaded, again.known_at, lender.incomes()) == ((), known_at, [2])


def test_updated_at_outranks_the_files(tmp_path):
    lender, header = Lender(tmp_path, columns={"updated_at": "changed"}), HEADER + ",changed"
    lender.load(
        "2025-02-01.csv",
        row("A", 1) + ",2025-01-09T10:00+02:00",
        row("A", 2) + ",2025-01-09T09:00Z",
        header=header,
    )
    lender.load("2025-02-02.csv", row("A", 3) + ",", header=header)
    assert lender.incomes() == [2]


def test_versions_that_nothing_orders_are_refused(tmp_path):
    lender = Lender(tmp_path)
    lender.write("ok.csv", row("C", 9), row("C", 9)).write("self.csv", row("D", 1), row("D", 2))
    lender.write("a.csv", row("secret", 1)).write("2025-02-01.csv", row("B", 5), row("secret", 2))
    for _ in range(2):
        causes = {each.snapshot: each.cause for each in lender.ingest().failures}
        assert sorted(causes) == ["2025-02-01.csv", "a.csv", "self.csv"]
        assert lender.incomes() == [9]
    assert "line 2 and line 3 of 2025-02-01.csv" in causes["a.csv"]
    assert "secret" not in str(causes)


def test_a_dated_file_is_replaced_whole_and_an_undated_one_adds(tmp_path):
    lender = Lender(tmp_path)
    lender.write("2025-01-05.csv", row("A", 1), row("B", 2)).load("latest.csv", row("C", 3))
    lender.write("2025-01-05.csv", row("A", 4)).load("latest.csv", row("D", 5))
    assert lender.incomes() == [3, 4, 5]
    lender.withdraw("2025-01-05.csv")
    assert lender.ingest().loaded == ()
    assert lender.incomes() == [1, 2, 3, 5]


def test_withdrawing_brings_back_what_a_snapshot_displaced(tmp_path):
    lender = Lender(tmp_path)
    lender.load("2025-02-01.csv", row("A", 1))
    before = lender.everything()
    bad = lender.load("2025-02-02.csv", row("A", 2, status="no"), row("B", 2, day=9)).known_at
    lender.withdraw(str(lender.path("2025-02-02.csv")))
    lender.ingest()
    assert lender.everything() == before
    assert lender.incomes(known_at=bad) == [2, 2]
    assert lender.quality().snapshots["state"].tolist() == ["loaded", "withdrawn"]
    assert lender.load("2025-02-02.csv", row("B", 3)).loaded  # The corrected file is welcome.
    with pytest.raises(ConfigError, match=r"Did you mean '2025-02-0"):
        lender.withdraw("2025-02-01.cvs")


def test_without_an_id_identical_rows_are_different_applications(tmp_path):
    lender = Lender(tmp_path, columns=NO_ID)
    lender.load("a.csv", *[row("x", 1)] * 3)
    assert lender.rows()["key"].nunique() == 3


@pytest.mark.parametrize(
    ("mode", "incomes"), [(None, [1, 2]), ("increment", [1, 2, 2, 3]), ("full", [1, 2, 3])]
)
def test_overlapping_extracts_without_an_id(tmp_path, mode, incomes):
    lender = Lender(tmp_path, columns=NO_ID, source={"mode": mode})
    lender.load("a.csv", row("x", 1, day=1), row("x", 2, day=2))
    failures = lender.load("b.csv", row("x", 2, day=2), row("x", 3, day=3)).failures
    assert lender.incomes() == incomes
    assert ["source.mode" in each.cause for each in failures] == ([] if mode else [True])
    if mode:
        lender.change(source={"mode": "full" if mode == "increment" else "increment"}).ingest()
        assert len(lender.incomes()) == 7 - len(incomes)


@pytest.mark.parametrize("mode", [None, "increment", "full"])
def test_a_file_that_grows_is_not_counted_twice(tmp_path, mode):
    lender = Lender(tmp_path, columns=NO_ID, source={"mode": mode})
    lender.load("all.csv", row("x", 1, day=1))
    lender.load("all.csv", row("x", 1, day=1), row("x", 2, day=2))
    assert lender.incomes() == [1, 2]
    lender.load("all.csv", row("x", 3, day=3))  # Now the name is used for another night.
    assert lender.incomes() == [1, 2, 3]


def test_extracts_without_ids_or_dates_are_not_counted_twice(tmp_path):
    lender = Lender(tmp_path, columns={"id": None, "date": None})
    lender.load("2025-01-01.csv", row("x", 1), row("x", 2))
    lender.load("2025-01-02.csv", row("x", 3))
    (failure,) = lender.load("2025-01-03.csv", row("x", 3), row("x", 4)).failures
    assert "repeats most rows of 2025-01-02.csv" in failure.cause


def test_a_repeat_keeps_its_first_day_where_files_give_the_dates(tmp_path):
    lender = Lender(tmp_path, columns={"date": None})
    lender.load("2025-01-02.csv", row("A", 1), row("B", 1))
    lender.load("2025-01-01.csv", row("A", 1))
    assert [day.day for day in lender.column("day").values()] == [1, 2]


def test_a_full_extract_drops_what_it_no_longer_lists(tmp_path):
    lender = Lender(tmp_path, source={"mode": "full"})
    lender.load(
        "2025-02-01.csv",
        row("A", 1, day=1),
        row("B", 2, day=3),
        row("C", 3, day=4),
        row("D", 4, day=9),
    )
    lender.load(
        "2025-02-02.csv", "Z,2024-01-01,yes,White,0", row("E", 5, day=2), row("C", 3, day=4)
    )
    assert list(lender.column("day")) == ["A", "C", "D", "E", "Z"]
    lender.withdraw("2025-02-02.csv")
    assert list(lender.column("day")) == ["A", "B", "C", "D"]


def test_an_extract_that_the_next_repeats_in_full_rests_until_it_is_needed(tmp_path):
    lender = Lender(tmp_path)
    for night in (1, 2, 3):
        lender.load(f"2025-02-0{night}.csv", *(row(n, night, day=n + 1) for n in range(night)))
    assert lender.quality().snapshots["state"].tolist() == ["replaced", "replaced", "loaded"]
    assert lender.change(columns={"keep": ["status"]}).ingest().loaded == ("2025-02-03.csv",)
    assert lender.incomes() == [3, 3, 3]
    lender.load("2025-02-03.csv", row(0, 4, day=1))
    assert lender.incomes() == [2, 4]
    lender.withdraw("2025-02-02.csv")
    assert (lender.incomes(), lender.incomes(known_at=2)) == ([4], [2, 2])


def test_a_later_date_can_restore_earlier_bytes(tmp_path):
    lender = Lender(tmp_path)
    for night, income in enumerate([1, 2, 1], 1):
        lender.load(f"2025-02-0{night}.csv", row("A", income))
    assert lender.incomes() == [1]
    lender.withdraw("2025-02-03.csv")
    lender.ingest()
    assert lender.incomes() == [2]


def test_outcomes_count_only_if_matured_when_last_reported(tmp_path):
    lender = Lender(tmp_path, outcome=OUTCOME)
    rows = [
        row("A", 1) + ",0",
        row("B", 1) + ",1",
        row("C", 1) + ",0",
        row("D", 1, status="no") + ",0",
    ]
    early = lender.load("2025-02-01.csv", *rows, header=HEADER + ",bad").known_at
    ingest = lender.load("bad-2025-04-15.csv", "A,0", "B,1", "D,0", "later,1", header="id,bad")
    assert ingest.updates == 4
    assert set(lender.column("outcome", known_at=early).values()) == {None}
    assert lender.column("outcome") == {"A": 1, "B": 0, "C": None, "D": None}
    lender.load("2025-05-01.csv", row("B", 2), row("later", 1))  # No outcomes here.
    lender.change(outcome={"covers_denied": True})
    assert lender.column("outcome") == {"A": 1, "B": 0, "C": None, "D": 1, "later": 0}
    assert lender.incomes() == [1, 1, 1, 1, 2]
    assert set(lender.change(outcome={"matures_after_days": 101}).column("outcome").values()) == {
        None
    }


def test_an_undated_file_is_as_old_as_its_newest_decision(tmp_path):
    lender = Lender(tmp_path, outcome=OUTCOME)
    lender.write("all.csv", row("A", 1), "B,2025-04-01,yes,White,1", "C,2025-06-01,yes,White,1")
    lender.load("outcomes.csv", "A,1", "B,0", "C,0", header="id,bad")
    assert lender.column("outcome") == {"A": 0, "B": None, "C": None}
    with pytest.raises(DataError, match="the outcome '2', which is in none of"):
        Lender(tmp_path / "other", outcome=OUTCOME).load("a.csv", "A,2", header="id,bad")


VERSION = st.tuples(
    st.integers(1, 4), st.sampled_from(["yes", "no", "gone"]),
    st.sampled_from(["White", "Black", ""]), st.integers(1, 2), st.sampled_from(["", "0", "1"]),
)  # fmt: skip


@pytest.mark.slow
@settings(max_examples=8)
@given(
    st.lists(
        st.dictionaries(st.sampled_from("ABCDE"), VERSION, min_size=1), min_size=2, max_size=5
    ),
    st.randoms(use_true_random=True),
)
def test_any_split_with_repeats_and_corrections_gives_the_same_history(nights, random):
    def lines(versions):
        return [
            f"{id},2025-01-0{day},{status},{race},{income},{bad}"
            for id, (day, status, race, income, bad) in versions.items()
        ]

    options = {"outcome": {**OUTCOME, "matures_after_days": 0}}
    nights = [{"Z": (1, "yes", "White", 1, "")}, *nights]
    for night in range(1, len(nights)):
        if random.random() < 0.4:  # a full extract
            nights[night] = nights[night - 1] | nights[night]
    mistake = random.randrange(1, len(nights))
    final = {}
    for versions in nights[:mistake] + nights[mistake + 1 :]:
        for id, version in versions.items():
            final[id] = (*version[:4], version[4] or final.get(id, [""] * 5)[4])
    with tempfile.TemporaryDirectory() as folder:
        whole, split = (Lender(Path(folder, name), **options) for name in ("whole", "split"))
        whole.load("all.csv", *lines(final), header=HEADER + ",bad")
        for night in random.sample(range(len(nights)), len(nights)):
            split.write(f"2025-02-0{night + 1}.csv", *lines(nights[night]), header=HEADER + ",bad")
            if random.random() < 0.6:
                assert not split.ingest().failures
        assert not split.ingest().failures
        split.withdraw(f"2025-02-0{mistake + 1}.csv")
        assert split.everything() == whole.everything()


@pytest.mark.slow
@pytest.mark.parametrize("changes", [{}, {"columns": NO_ID, "source": {"mode": "full"}}])
@pytest.mark.parametrize("window", [0, 10])
def test_extracts_store_only_what_changed(tmp_path, changes, window):
    lender, book = Lender(tmp_path, **changes), applications(400).astype({"day": str})
    book.loc[200, "day"] = "unknown"
    for night in range(1, 5):
        book.loc[100 + night, "income"] = night
        book[window * night : 360 + 10 * night].to_csv(lender.path(f"2025-03-0{night}.csv"))
        if night != 2:
            assert not lender.ingest().failures
    assert lender.stored_rows() == 400 - window + 3
    assert lender.incomes()[:4] == sorted(book[101:105].query("status != 'gone'")["income"])
    assert lender.quality().rejected["rows"].tolist() == [1]
