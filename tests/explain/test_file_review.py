"""Each pair is one that an examiner would accept, and can find in the lender's files."""

import numpy as np
import pytest
from support import simulated_monitor, write_snapshot

from fftree.demographics.simulated import with_identities
from fftree.explain.file_review import PARTS, pair_files
from fftree.simulate import simulate
from fftree.warehouse import open_warehouse


@pytest.fixture(scope="module")
def book():
    book = with_identities(simulate(days=60, per_day=100))
    book.loc[::5, "dti"] = np.nan
    is_denied = book["status"] == "denied"
    return book.assign(
        why=np.where(is_denied, np.where(book["score"] < 640, "Score", "Other"), ""),
        product=np.resize(["card", "auto", "loan"], len(book)),
    )


@pytest.fixture(scope="module")
def pairs(book, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pairs")
    write_snapshot(folder, book[:2000], "first.csv")
    write_snapshot(folder, book[2000:], "second.csv")
    monitor = simulated_monitor(
        folder,
        source={"mode": "increment"},
        columns={"id": None, "segments": ["branch"], "keep": ["product"], "reasons": ["why"]},
        sensitive={"race": {"unknown": None, "surname": "last_name", "zip": "zip"}},
    )
    with open_warehouse(monitor.config) as warehouse:
        warehouse.ingest()
        history = warehouse.history()
        rows = history.rows(history.span, PARTS, limit=2500)
        return pair_files(monitor.config, rows, history.references)[0]


@pytest.fixture(scope="module")
def files(book, pairs):
    """Each side's rows of the export, found by file and line."""
    first_rows = {"first.csv": 0, "second.csv": 2000}
    return [
        book.iloc[
            pairs[f"{side}_file"].str.rpartition("/")[2].map(first_rows) + pairs[f"{side}_line"] - 2
        ].reset_index(drop=True)
        for side in ("denied", "approved")
    ]


def test_a_pair_is_traced_to_its_lines_and_shows_the_reason(pairs, files):
    denied, approved = files
    assert len(pairs) > 30
    assert set(denied["status"]) == {"denied"} and set(approved["status"]) == {"approved"}
    assert denied["income"].tolist() == pairs["denied: income"].tolist()
    assert denied["why"].tolist() == pairs["denied_reasons"].tolist()


def test_the_denied_file_is_of_the_same_kind_and_not_clearly_worse(files):
    denied, approved = files
    for name in ("branch", "product", "purpose"):
        assert denied[name].equals(approved[name])
    assert denied["dti"].isna().equals(approved["dti"].isna())
    assert (approved["score"] - denied["score"]).max() <= 9
    assert (denied["dti"] - approved["dti"]).max() <= 1.5


def test_estimated_groups_are_paired_with_their_chances(pairs, files):
    is_race = pairs["attribute"] == "race"
    chances = pairs.filter(like="chance_of_group")
    assert (chances[is_race] >= 0.5).all(axis=None) and chances[~is_race].isna().all(axis=None)
    is_right = files[0]["race"].astype(str) == pairs["group"]
    assert is_race.sum() >= 10 and is_right[is_race].mean() > 0.7
