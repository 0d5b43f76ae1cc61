"""Rows that are no applications of this monitor, and the labels of codes."""

from datetime import date

import pyarrow as pa
from warehouse.lender import HEADER, Lender

from fftree.sources.convert import Conversion
from fftree.sources.files import list_files
from fftree.sources.formats import open_table
from fftree.sources.plan import ColumnPlan

WIDE = HEADER + ",product"
LABELS = {"features": ["income", "product"], "labels": {"product": {"Auto": [1, 2], "Card": [3]}}}


def test_an_excluded_row_is_only_counted_whatever_is_wrong_with_it(tmp_path):
    lender = Lender(
        tmp_path,
        source={"where": {"product": ["Auto", 3]}, "max_rejected_share": 0},
        decision={"excluded": ["bought"]},
        columns=LABELS,
    ).write(
        "a.csv",
        "A,2025-01-05,yes,White,1,2",
        "A,2025-01-06,bought,Black,1,1",
        ",01/02/2025,never heard of,Martian,1,4",
        "C,2025-01-05,no,White,1,",
        "D,2025-01-05,no,White,1,3.0",
        header=WIDE,
    )
    plan = ColumnPlan(lender.config)
    table = open_table(list_files(str(lender.path("a.csv")))[0], plan.config.source, plan.names)
    conversion = Conversion(table, plan, date.today())
    rows = pa.concat_tables(conversion.tables(), promote_options="default").sort_by("line")
    assert rows["rejected"].to_pylist() == [None, *["excluded"] * 3, None]
    assert rows["day"].null_count == 3
    assert (conversion.tally.rows, conversion.tally.excluded) == (5, 3)
    lender.ingest()
    assert lender.counts() == {"White": (1, 1)}


def test_a_new_filter_reads_the_files_again(tmp_path):
    lender = Lender(tmp_path)
    lender.load("a.csv", "A,2025-01-05,yes,White,1,1", "B,2025-01-05,no,White,1,2", header=WIDE)
    lender.change(source={"where": {"product": [2]}}).ingest()
    assert lender.counts() == {"White": (0, 1)}


def test_codes_are_shown_by_their_labels_and_found_by_either(tmp_path):
    lender = Lender(tmp_path, columns=LABELS)
    lender.load("a.csv", *(f"{n},2025-01-05,yes,White,1,{n}" for n in (1, 2, 3, 4)), header=WIDE)
    assert list(lender.column("features:product").values()) == ["Auto", "Auto", "Card", "4"]
    for choice in ("3", "card"):
        assert lender.column("features:product", where={"product": [choice]}) == {"3": "Card"}
