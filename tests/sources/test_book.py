"""Scores as decisions, reasons and declared measures are read as they are meant."""

import pytest
from warehouse.lender import Lender

from fftree.errors import ConfigError
from fftree.steps.cautions import cautions

BY_SCORE = {"cutoff": 630, "approved": None, "denied": None, "ignored": ["gone", 9999]}


def lines(cells, status="yes"):
    return [f"{n},2025-03-10,{status},White,1,{cell}" for n, cell in enumerate(cells)]


def with_cells(lender, cells):
    lender.load("a.csv", *lines(cells), header="id,day,status,race,income,x")
    return lender


@pytest.mark.parametrize(("is_higher", "approved"), [(True, [0, 1, 1]), (False, [1, 1, 0])])
def test_a_score_is_approved_from_the_cutoff_on(tmp_path, is_higher, approved):
    model = {"higher_is_better": is_higher}
    lender = Lender(tmp_path, decision=BY_SCORE, model=model)
    scores = ["629,5", "630", "700,25", "9999", "gone", "NA"]
    rows = [f"{n};2025-03-10;{score};White;1" for n, score in enumerate(scores)]
    header = "id;day;status;race;income"
    ingest = lender.load("a.csv", *rows, header, "Total;;1959,75;;6", header=header)
    assert (ingest.rows, ingest.decided, ingest.ignored, ingest.rejected) == (6, 3, 2, 1)
    assert list(lender.column("approved").values()) == approved
    read = lender.view(lambda history: history.rows(history.span, ("model",)))
    assert sorted(read.score) == [629.5, 630, 700.25]


def test_a_new_cutoff_needs_the_files_and_a_word_is_never_guessed(tmp_path):
    lender = Lender(tmp_path, decision=BY_SCORE)
    lender.load("a.csv", "1,2025-03-10,640,White,1", "2,2025-03-10,660,White,1")
    (failure,) = lender.load("b.csv", "3,2025-03-11,refer,White,1").failures
    assert "'refer', which is in none of decision.ignored" in failure.cause
    lender.change(decision={"cutoff": 650}).ingest()
    assert lender.counts() == {"White": (1, 1)}
    lender.path("a.csv").unlink()
    with pytest.raises(ConfigError, match="Put the files back"):
        lender.change(decision={"cutoff": 600}).ingest()


def test_days_are_counted_up_to_the_decision(tmp_path):
    lender = Lender(tmp_path, measures={"wait": {"days_from": "x"}})
    with_cells(lender, ["2025-02-28 23:00", "2025-03-10", "", "2025-03-11", "1900-01-01", "soon"])
    assert list(lender.column("measures:wait").values()) == [10, 0, None, None, None, None]
    quality = lender.quality()
    assert quality.unreadable["cells"].tolist() == [3] and quality.unavailable.empty


@pytest.mark.parametrize(
    ("cells", "flags", "is_warned"),
    [
        (["y", "N", ""], [1, 0, None], False),
        (["Y", ""], [1, 0], False),
        (["yes", "no"], [0, 0], True),
    ],
)
def test_a_yes_or_no(tmp_path, cells, flags, is_warned):
    lender = with_cells(Lender(tmp_path, measures={"x": {"yes": ["Y"]}}), cells)
    assert list(lender.column("measures:x").values()) == flags
    assert ("measures.x.yes" in "".join(lender.view(cautions))) == is_warned


def test_reasons_share_their_labels_and_spellings(tmp_path):
    columns = {
        "reasons": ["x", "y", "z"],
        "optional": ["z"],
        "labels": {"x": {"Debt": [1]}},
        "missing": {"x": [10]},
    }
    lender = Lender(tmp_path, columns=columns)
    rows = lines(["Thin file,1", "1,THIN FILE", "10,10"], "no")
    lender.load("a.csv", *rows, header="id,day,status,race,income,x,y")
    reasons = lender.view(lambda history: history.rows(history.span, ("reasons",))).reasons
    assert [list(reasons[name].cat.categories) for name in "xy"] == [["Debt", "Thin file"]] * 2
    assert lender.quality().unavailable.empty
