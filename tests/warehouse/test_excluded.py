"""Excluded rows are in no figure, also where they were stored before they were excluded."""

import pytest
from warehouse.lender import HEADER, Lender, applications

EXCLUDING = {"ignored": ["gone"], "excluded": ["bought"]}
IGNORING = {"ignored": ["gone", "bought"], "excluded": []}
FATES = ["decided", "ignored", "excluded", "rejected", "superseded"]


def fates(lender):
    snapshots = lender.quality().snapshots
    return snapshots[snapshots["state"] == "loaded"][FATES].sum().tolist()


def test_a_purchase_is_no_version_of_its_approval(tmp_path):
    lender = Lender(tmp_path, decision=EXCLUDING)
    ingest = lender.load("a.csv", "A,2025-01-01,yes,White,1", "A,2025-01-09,bought,White,1")
    assert (ingest.rows, ingest.decided, ingest.excluded, ingest.rejected) == (2, 1, 1, 0)
    assert not lender.load("b.csv", *["A,,bought,Black,1"] * 50).failures
    assert (lender.counts(), fates(lender)) == ({"White": (1, 0)}, [1, 0, 51, 0, 0])
    assert lender.quality().rejected.empty


@pytest.mark.slow
@pytest.mark.parametrize("is_gone", [False, True])
def test_stored_rows_are_excluded_later(tmp_path, is_gone):
    lender = Lender(tmp_path, decision=IGNORING)
    lender.load("a.csv", "A,2025-01-05,yes,White,1")
    rows = ["A,2025-01-09,bought,White,1", "B,2025-01-01,no,White,2", ",2025-01-01,bought,White,3"]
    known_at = lender.load("b.csv", *rows).known_at
    before = lender.everything()
    for name in ("a.csv", "b.csv") if is_gone else ():
        lender.path(name).unlink()
    assert lender.change(decision=EXCLUDING).counts() == {"White": (0, 1)}  # before any load
    assert not lender.ingest().failures
    assert (lender.counts(), fates(lender)) == ({"White": (1, 1)}, [2, 0, 2, 0, 0])
    assert lender.quality().rejected.empty
    lender.load("c.csv", "A,2025-01-05,no,White,1")
    lender.withdraw("c.csv")
    assert lender.counts() == {"White": (1, 1)}
    assert lender.change(decision=IGNORING).everything(known_at=known_at) == before
    lender.ingest()
    assert lender.everything() == before


def test_a_filter_applies_to_stored_rows_that_have_its_column(tmp_path):
    lender, header = Lender(tmp_path), f"{HEADER},product"
    lender.load("a.csv", "A,2025-01-01,yes,White,1,card", header=header)
    lender.path("a.csv").unlink()
    rows = ["B,2025-01-02,yes,White,2,card", "C,2025-01-02,yes,White,3,Auto"]
    lender.change(columns={"keep": ["product"]}).load("b.csv", *rows, header=header)
    lender.path("b.csv").unlink()
    lender.change(source={"where": {"product": ["auto"]}}).ingest()
    assert (lender.incomes(), fates(lender)) == ([1, 3], [2, 0, 1, 0, 0])
    assert lender.quality().unavailable["column"].tolist() == ["product"]


def test_a_new_filter_is_no_loss(tmp_path):
    lender = Lender(tmp_path, source={"mode": "full"})
    book = applications(400).assign(product=["auto", "card"] * 200)
    lender.deliver("2025-03-01.csv", book)
    lender.path("2025-03-01.csv").unlink()
    lender.change(source={"where": {"product": ["auto"]}})
    assert not lender.deliver("2025-03-02.csv", book).failures
    assert len(lender.rows()) == (book[::2]["status"] != "gone").sum()
