"""Each HMDA layout is read as the CFPB defines it, and public files give their known values."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.contingency_tables import StratifiedTable

import fftree
from fftree import Monitor
from fftree.config import load_config, parse_config
from fftree.config.loading import presets
from fftree.draft import write_draft
from fftree.warehouse import open_warehouse

MONITORS = Path(__file__).parents[2] / "deployments" / "monitors"
BLACK = "Black or African American"


def loaded(config, folder):
    with open_warehouse(config, folder) as warehouse:
        ingest = warehouse.ingest()
        history = warehouse.history()
        assert not ingest.failures
        assert history.quality().unreadable.empty
        return (
            ingest,
            history.daily_counts().drop(columns="day"),
            history.rows(history.span, ("features", "groups", "segments")),
        )


def drafted(file, folder):
    write_draft(file, folder / "monitor.toml")
    return load_config(folder / "monitor.toml")


def register(size=240):
    """Simulated loans under the field names of every layout. Purchases have no applicant."""
    n = np.arange(size)
    action = np.resize([3, 1, 1, 2, 4, 5, 6, 6, 6, 7, 8, 1], size)
    is_black, is_purchase = n % 5 == 0, action == 6
    values = {
        "record_type": 2,
        "activity_year as_of_year": 2017,
        "uli": [f"LOAN{each}" for each in n],
        "action_taken_date": 20251230,
        "action_taken": action,
        "applicant_race_1": np.where(is_purchase, 7, np.where(is_black, 3, 5)),
        "derived_race": np.where(
            is_purchase, "Race Not Available", np.where(is_black, BLACK, "White")
        ),
        "applicant_ethnicity applicant_ethnicity_1": np.where(n % 7, 2, 3),
        "derived_ethnicity": "Not Hispanic or Latino",
        "applicant_sex": 1,
        "derived_sex": "Male",
        "applicant_age": 40,
        "loan_purpose": 1 + n % 7 // 4,
        "open_end_line_of_credit": np.resize([2, 2, 1, 1111, 2], size),
        "loan_amount loan_amount_000s income applicant_income_000s": 100 + n,
    }
    fields = {name: cells for names, cells in values.items() for name in names.split()}
    return pd.DataFrame(fields)


def saved(frame, preset, path, header=True):
    """`frame` in a preset's layout, with 1 in the fields that it lacks."""
    table = presets()[preset]
    columns = table["columns"]
    names = table["source"].get("header") or [
        *(columns["date"], "action_taken", *columns["features"], *columns.get("segments", ())),
        *(attribute["column"] for attribute in table["sensitive"].values()),
    ]
    if "derived_race" in names:
        frame = frame.assign(applicant_age="35-44")
    text = frame.reindex(columns=names, fill_value=1).to_csv(index=False, header=header, sep="|")
    path.write_text(text)
    return path


@pytest.mark.parametrize(
    ("preset", "header"),
    [
        ("hmda", True),
        ("hmda-snapshot", True),
        ("hmda-historic", True),
        ("hmda-modified-lar", True),
        ("hmda-modified-lar", False),
        ("hmda-lar", False),
    ],
)
def test_each_layout_is_recognised_and_counts_only_applications(tmp_path, preset, header):
    frame = register()
    config = drafted(saved(frame, preset, tmp_path / "lar.txt", header), tmp_path)
    assert config.preset == preset
    ingest, counts, rows = loaded(config, tmp_path)
    assert (ingest.decided, ingest.ignored, ingest.excluded, ingest.rejected) == (100, 40, 100, 0)
    by_race = counts[counts["attribute"] == "race"].set_index("group")
    assert set(by_race.index) == {BLACK, "White"}
    black = frame.loc[frame["applicant_race_1"] == 3, "action_taken"]
    expected = [black.isin(actions).sum() for actions in ([1, 2], [3], [4, 5])]
    assert by_race.loc[BLACK, ["approved", "denied", "ignored"]].tolist() == expected
    assert set(rows.features["loan_purpose"]) == {"Home purchase", "Home improvement"}
    if preset != "hmda-historic":
        assert set(rows.features["open_end_line_of_credit"]) == {"Yes", "No", "Exempt"}


def test_a_register_with_its_transmittal_line_and_some_closing_pipes(tmp_path):
    path = saved(register(), "hmda-lar", tmp_path / "lar.txt", header=False)
    lines = [line + "|" * (n % 3 == 1) for n, line in enumerate(path.read_text().splitlines())]
    path.write_text("\n".join(["1|Lender|2025|4|||||||||240||LEI", *lines, ""]))
    ingest, *_ = loaded(drafted(path, tmp_path), tmp_path)
    assert (ingest.rows, ingest.decided, ingest.rejected) == (240, 100, 0)


def test_a_purchase_does_not_replace_the_origination_with_its_uli(tmp_path):
    frame = register()
    frame = pd.concat([frame, frame[frame["action_taken"] == 1].assign(action_taken=6)])
    path = saved(frame, "hmda-lar", tmp_path / "lar.txt", header=False)
    *_, rows = loaded(drafted(path, tmp_path), tmp_path)
    assert (len(rows), rows.approved.sum()) == (100, 80)


def test_the_modified_lar_gives_ages_as_ranges(tmp_path):
    frame = register().assign(
        applicant_age=np.resize(["<25", "35-44", ">74", "8888", "65-74"], 240)
    )
    path = saved(frame, "hmda-modified-lar", tmp_path / "lar.txt")
    *_, rows = loaded(drafted(path, tmp_path), tmp_path)
    assert set(rows.groups["age"]) == {"<25", "35-44", "65-74", "75+", "Unknown"}


def test_the_flags_may_be_absent_or_filtered_on(tmp_path):
    frame = pd.read_csv(saved(register(), "hmda", tmp_path / "all.csv"), sep="|")
    optional = presets()["hmda"]["columns"]["optional"]
    frame.drop(columns=optional, errors="ignore").to_csv(tmp_path / "fewer.csv")
    closed_end = frame["action_taken"].isin([1, 2, 3]) & (frame["open_end_line_of_credit"] == 2)
    for source, decided in (
        ({"path": "fewer.csv"}, 100),
        ({"path": "all.csv", "where": {"open-end_line_of_credit": ["No"]}}, closed_end.sum()),
    ):
        table = {"name": "x", "preset": "hmda", "workspace": str(decided), "source": source}
        assert Monitor(parse_config(table, tmp_path)).ingest().decided == decided


def test_a_code_in_a_list_of_ones_own_leaves_the_presets(tmp_path):
    lists = {"approved": [1, 2, 8], "denied": [3, "7"]}
    table = {"name": "x", "preset": "hmda", "source": {"path": "x"}, "decision": lists}
    assert [
        code for code in parse_config(table, tmp_path).decision.excluded if code in range(9)
    ] == [6]


def test_the_share_withdrawn_or_incomplete(tmp_path, shared_data):
    config = load_config(MONITORS / "hmda-many-lenders.toml")
    monitor = Monitor(config.model_copy(update={"workspace": tmp_path}))
    monitor.ingest()
    metrics = monitor.measure().metrics
    points = metrics[metrics["metric"] == "left_out_difference"].set_index("group")["value"] * 100
    assert points[[BLACK, "<25"]].round(2).tolist() == [6.03, -0.47]


def test_the_reasons_for_denial_and_the_price(tmp_path, shared_data):
    with open_warehouse(load_config(MONITORS / "hmda-many-lenders.toml"), tmp_path) as warehouse:
        warehouse.ingest()
        history = warehouse.history()
        rows = history.rows(history.span, ("groups", "reasons", "measures"))
    denials = rows.where(~rows.approved)
    cites = (denials.reasons.astype(str) == "Credit history").any(axis=1)
    counts = cites.groupby(denials.groups["race"]).agg(["sum", "size"])
    assert counts.loc[[BLACK, "White"]].to_numpy().tolist() == [[37, 225], [233, 3145]]
    assert rows.where(rows.approved).reasons.isna().all(axis=None)
    assert -1 not in rows.measure("price") and np.nanmax(rows.measure("price")) == 7.086


def test_the_national_sample(tmp_path, shared_data):
    ingest, counts, _ = loaded(load_config(MONITORS / "hmda-national.toml"), tmp_path)
    assert (ingest.rows, ingest.decided, ingest.ignored) == (80_000, 56_014, 11_484)
    counts = counts.assign(decided=counts["approved"] + counts["denied"]).set_index("group")
    black, white = (
        counts.loc[group, ["approved", "decided"]].to_numpy() for group in (BLACK, "White")
    )
    assert black[[0, 3]].tolist() == [[587, 980], [722, 1067]]
    assert white[[0, 3]].tolist() == [[8197, 10508], [8051, 9865]]
    ratios = black[:, 0] / black[:, 1] / (white[:, 0] / white[:, 1])
    assert ratios.round(4).tolist() == [0.7679, 0.7764, 0.7675, 0.8291]


@pytest.mark.parametrize(
    ("name", "preset", "rows", "decided", "denied"),
    [
        ("one_lender_2024.csv", "hmda", 1442, 1239, 0.306),
        ("ca_2019_saved_by_excel.csv", "hmda", 9851, 7853, 0.139),
        ("synthetic_filer_lar_2020.txt", "hmda-lar", 1000, 350, 0.457),
    ],
)
def test_a_preset_alone_reads(tmp_path, shared_data, name, preset, rows, decided, denied):
    config = drafted(shared_data / "hmda" / name, tmp_path)
    assert config.preset == preset
    ingest, _, read = loaded(config, tmp_path)
    assert (ingest.rows, ingest.decided, ingest.rejected) == (rows, decided, 0)
    assert round(1 - read.approved.mean(), 3) == denied
    assert read.features["debt_to_income_ratio"].between(0, 1000).any()
    assert "White" in read.groups["race"].cat.categories
    assert "8888" not in read.groups["age"].cat.categories


def test_pooled_and_within_lenders(tmp_path, shared_data):
    ingest, _, rows = loaded(load_config(MONITORS / "hmda-many-lenders.toml"), tmp_path)
    assert ingest.rows == 45_767
    assert not (rows.features["property_value"] == -1).any()
    race = rows.groups["race"]
    tables = [
        [
            [(here & (race == group) & (rows.approved == side)).sum() for side in (False, True)]
            for group in (BLACK, "White")
        ]
        for here in (rows.segments["lei"] == lei for lei in rows.segments["lei"].unique())
    ]
    assert (
        round(StratifiedTable([t for t in tables if sum(map(sum, t))]).oddsratio_pooled, 3) == 1.577
    )


def test_rhode_island(tmp_path):
    table = {
        "name": "x",
        "source": {"path": "ri_2023.csv.gz"},
        "columns": {"features": ["debt_to_income_ratio", "applicant_age"]},
        "decision": {"column": "denied", "approved": [False], "denied": [1]},
        "sensitive": {
            "derived_race": {"reference": "white"},
            "derived_ethnicity": {"reference": "Joint"},
        },
    }
    ingest, counts, rows = loaded(
        parse_config(table, Path(fftree.__file__).parent / "examples"), tmp_path
    )
    counts = counts.set_index("group").loc[["White", BLACK, "Hispanic or Latino"]]
    assert ingest.decided == 25_273
    assert (counts["denied"] / (counts["approved"] + counts["denied"])).round(3).tolist() == [
        0.231,
        0.372,
        0.408,
    ]
    assert rows.features.dtypes.astype(str).tolist() == ["float64", "category"]
