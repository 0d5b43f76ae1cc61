"""A draft is right, or it does not run until it is told."""

import os
import pty
import subprocess
import sys
import tomllib

import numpy as np
import pandas as pd
import pytest

from fftree import ConfigError, DataError, Monitor
from fftree.draft import write_draft
from fftree.simulate import simulate

SIZE = 600
OPEN = "FILL IN"


@pytest.fixture(scope="module")
def loans():
    """Black applicants need 30 points more."""
    random = np.random.default_rng(0)
    race = random.choice(["White", "Black"], SIZE, p=[0.4, 0.6])
    score = random.normal(690, 50, SIZE).round().astype(int)
    is_approved = score + random.normal(0, 30, SIZE) > 650 + 30 * (race == "Black")
    return pd.DataFrame(
        {
            "application_id": [f"A{n:04}" for n in range(SIZE)],
            "decision_date": pd.Timestamp("2025-01-01") + pd.to_timedelta(range(SIZE), "D") // 4,
            "race": race,
            "score": score,
            "income": random.lognormal(11, 0.4, SIZE).round(-2),
            "status": np.where(is_approved, "approved", "denied"),
        }
    ).assign(decision_date=lambda frame: frame["decision_date"].dt.normalize())


def drawn(*values, p=None, seed=1):
    return np.random.default_rng(seed).choice(values, SIZE, p=p)


def by_decision(loans, approved, denied):
    return np.where(loans["status"] == "approved", approved, denied)


@pytest.fixture
def drafted(tmp_path):
    def draft(frame, name="loans.csv", **saving):
        frame.to_csv(tmp_path / name, index=False, **saving)
        write_draft(tmp_path / name, tmp_path / "monitor.toml")
        return tomllib.loads((tmp_path / "monitor.toml").read_text(encoding="utf-8"))

    return draft


@pytest.fixture
def monitor(tmp_path):
    return lambda: Monitor.from_toml(tmp_path / "monitor.toml")


@pytest.fixture
def open_keys(monitor):
    def keys():
        with pytest.raises(ConfigError, match="unfinished draft") as refusal:
            monitor()
        return str(refusal.value).split("\n  - ")[1:]

    return keys


@pytest.mark.parametrize("saving", [{}, {"sep": ";", "decimal": ","}])
def test_the_draft_loads_its_snapshot_unedited(drafted, monitor, tmp_path, saving):
    frame = simulate(days=40, per_day=20)
    table = drafted(frame, "loans [1].csv", **saving)
    assert table["columns"] == {
        "id": "application_id",
        "date": "decided_at",
        "features": [
            *("branch", "score", "dti", "income", "amount", "years_in_job", "purpose", "housing")
        ],
        "controls": [],
    }
    assert table["sensitive"] == {
        "race": {"column": "race", "reference": "White", "unknown": ["Not given"]},
        "sex": {"column": "sex", "reference": "Male"},
        "age": {"column": "age", "bands": [25, 62], "reference": "25-61"},
    }
    assert OPEN not in (tmp_path / "monitor.toml").read_text()
    loaded = monitor().ingest()
    assert loaded.decided == (frame["status"] != "withdrawn").sum()
    assert loaded.ignored == (frame["status"] == "withdrawn").sum()


@pytest.mark.parametrize(
    ("column", "approved", "denied"),
    [
        ("denied", "0", "1"),
        ("is_approved", "True", "False"),
        ("adverse_action", "N", "Y"),
        ("decision", "0", "1"),
        ("LoanDecision", "Accepted", "Declined"),
        ("result", "approved", "not approved"),
    ],
)
def test_a_certain_decision_points_the_right_way(drafted, loans, column, approved, denied):
    frame = loans.drop(columns="status").assign(**{column: by_decision(loans, approved, denied)})
    expected = {"column": column, "approved": [approved], "denied": [denied]}
    assert drafted(frame)["decision"] == expected


@pytest.mark.parametrize(
    ("column", "approved", "denied"),
    [
        ("loan_status", "0", "1"),  # as often a default as a decision
        ("approved", "0", "1"),  # the name says one thing and the scores another
        ("not_approved", "0", "1"),
        ("previous_application", "Approved", "Refused"),
        ("action_taken", "3", "1"),  # HMDA's codes, but not HMDA's file
    ],
)
def test_a_doubtful_decision_is_asked(
    drafted, open_keys, tmp_path, loans, column, approved, denied
):
    frame = loans.drop(columns="status").assign(**{column: by_decision(loans, approved, denied)})
    assert drafted(frame)["columns"]["features"] == ["score", "income"]
    assert open_keys() == ["decision.column", "decision.approved", "decision.denied"]
    assert f"Candidates: {column} (" in (tmp_path / "monitor.toml").read_text()


def test_a_direction_needs_evidence(drafted, open_keys, loans):
    drafted(loans.drop(columns="status").assign(decision=drawn("Y", "N")))
    assert "decision.approved" in open_keys()


def test_what_else_a_lender_records_is_drafted(loans, drafted, monitor):
    table = drafted(
        loans.assign(
            recommendation=np.where(loans["score"] > 660, "Approve", drawn("Decline", "Refer")),
            model_score=(900 - loans["score"]) / 1000,
            model_version=drawn("v1", "v2"),
            denial_reason_2=by_decision(loans, "", drawn("Debt", "", seed=2)),
            denial_reason_1=by_decision(loans, "", drawn("Debt", "History")),
            dealer_markup=by_decision(loans, drawn(0, 0.5, 2), np.nan),
            applied_at=loans["decision_date"] - pd.Timedelta(days=3),
        )
    )
    assert table["model"] == {
        "recommendation": "recommendation",
        "approve": ["Approve"],
        "version": "model_version",
        "score": "model_score",
        "higher_is_better": False,
    }
    assert table["columns"]["reasons"] == ["denial_reason_1", "denial_reason_2"]
    assert table["columns"]["features"] == ["score", "income", "model_score"]
    assert list(table["measures"]) == ["markup", "days_to_decide"]
    assert monitor().ingest().decided == SIZE


def test_only_the_applicants_own_names_are_certain(loans, drafted, open_keys, tmp_path):
    people = loans.drop(columns="race").assign(last_name=drawn("Garcia", "Smith"), zip=10001)
    assert drafted(people.assign(dealer_zip=2903))["sensitive"] == {
        "race": {"surname": "last_name", "zip": "zip", "reference": "White"}
    }
    (tmp_path / "monitor.toml").unlink()
    drafted(people.rename(columns={"last_name": "officer_last_name"}))
    assert open_keys() == ["sensitive.race.surname"]
    assert "Garcia" not in (tmp_path / "monitor.toml").read_text()


def test_two_decisions_that_differ_are_asked(drafted, open_keys, loans):
    drafted(loans.assign(system_decision=np.where(loans["score"] > 660, "approve", "deny")))
    assert "decision.column" in open_keys()


def test_a_decision_word_among_others_decides_nothing(drafted, open_keys, loans):
    odd = ["Awaiting approval", "Declined by applicant", "Customer declined offer", "Denial lifted"]
    table = drafted(loans.assign(status=[*odd, "withdrawn", *loans["status"][5:]]))["decision"]
    assert (table["approved"], table["denied"]) == (["approved"], ["denied"])
    assert set(table["ignored"]) == {*odd, "withdrawn", OPEN}
    assert open_keys() == ["decision.ignored"]


@pytest.mark.parametrize(
    ("column", "largest", "other", "reference"),
    [
        ("race", "African-American", "Caucasian", "Caucasian"),
        ("race", "White, Hispanic", "White, non-Hispanic", "White, non-Hispanic"),
        ("race", "Non-white", "White", "White"),
        ("hispanic", "Yes", "No", "No"),
        ("Ethnicity", "Black", "White", "White"),
        ("Married", "unmarried", "married", "married"),
        ("disability", "Y", "N", "N"),
        ("sex_Male", "0", "1", "1"),
        ("Gender", "F", "M", "M"),
        ("age_group", "18-29", "30-49", "30-49"),
        ("race", "U", "W", OPEN),
        ("sex", "2", "1", OPEN),
        ("religion", "Hindu", "Sikh", OPEN),
    ],
)
def test_a_reference_is_customary_or_asked(drafted, loans, column, largest, other, reference):
    frame = loans.drop(columns="race").assign(**{column: drawn(largest, other, p=[0.7, 0.3])})
    (attribute,) = drafted(frame)["sensitive"].values()
    assert (attribute["column"], attribute["reference"]) == (column, reference)


def test_indicator_columns_are_groups(drafted, monitor, loans):
    is_black = loans["race"] == "Black"
    frame = loans.drop(columns="race").assign(
        black=is_black * 1,
        white=~is_black * 1,
        female=drawn(0, 1),
        married=drawn("yes", "no", seed=2),
    )
    table = drafted(frame)
    assert table["columns"]["features"] == ["score", "income"]
    assert [each["column"] for each in table["sensitive"].values()] == [
        "black",
        "female",
        "married",
    ]
    rates = (loans["status"] == "approved").groupby(is_black).mean()
    line = f"Not Black: {rates[True]:.1%} of {is_black.sum()} approved, against {rates[False]:.1%}"
    assert f"Black against {line}" in "\n".join(monitor().check().lines)


def test_an_unexplained_flag_may_be_a_group(drafted, open_keys, loans):
    frame = loans.drop(columns="race").assign(afam=loans["race"] == "Black", sex=drawn("M", "F"))
    assert drafted(frame)["columns"]["features"] == ["score", "income", OPEN]
    assert open_keys() == ["columns.features"]


def test_a_flag_with_a_third_answer_is_still_a_group(drafted, open_keys, loans):
    table = drafted(loans.assign(hispanic=drawn("Yes", "No", "Declined")))
    assert table["sensitive"]["ethnicity"]["unknown"] == ["Declined"]
    assert open_keys() == ["sensitive.ethnicity.reference"]


def test_with_race_and_sex_known_a_flag_is_only_left_out(drafted, monitor, loans):
    drafted(loans.assign(sex=drawn("M", "F"), veteran=drawn(0, 1, seed=2)))
    assert monitor().config.columns.features == ("score", "income")


@pytest.mark.parametrize("column", ["officer_gender", "v7"])
def test_a_group_that_may_be_anothers_is_asked(drafted, open_keys, loans, column):
    table = drafted(loans.assign(**{column: drawn("Male", "Female")}))
    assert table["columns"]["features"] == ["score", "income"]
    assert open_keys() == ["sensitive.sex.column", "sensitive.sex.reference"]


def test_a_groups_probability_is_no_feature(drafted, loans):
    frame = loans.assign(prob_black=np.random.default_rng(0).random(SIZE))
    assert drafted(frame)["columns"]["features"] == ["score", "income"]


def test_an_attribute_is_kept_though_the_first_rows_have_one_group(drafted, loans):
    assert drafted(loans.assign(sex="Male"))["sensitive"]["sex"]["reference"] == "Male"


def test_ages_get_bands_whatever_stands_for_no_answer(drafted, loans):
    ages = drawn(*map(str, range(20, 80)), *["prefer not to say"] * 30, *["999"] * 5)
    table = drafted(loans.assign(age=ages, account_age=drawn(*range(20), seed=2)))
    assert table["sensitive"]["age"] == {
        "column": "age",
        "bands": [25, 62],
        "reference": "25-61",
        "unknown": ["prefer not to say", "999"],
    }
    assert "account_age" in table["columns"]["features"]


def test_the_data_shows_what_is_no_feature_whatever_its_name(drafted, loans):
    ages = drawn(*range(20, 80))
    columns = {
        "the decision's code": by_decision(loans, 7, drawn(3, 4)),
        "an outcome": by_decision(loans, drawn(0, 30, 90, p=[0.8, 0.1, 0.1]), 0),
        "a price": by_decision(loans, drawn(*np.arange(5, 9, 0.1).round(1)), np.nan),
        "a reason": by_decision(loans, "", drawn("debt", "history", "", "")),
        "a group": np.where(loans["race"] == "Black", drawn("k1", "k2"), drawn("k3", "k4")),
        "a year of birth": 2025 - ages,
        "a serial": np.random.default_rng(0).permutation(SIZE) * 3 + 700_000,
        "a date": (loans["decision_date"] - pd.Timedelta(days=900)).dt.strftime("%b-%Y"),
    }
    frame = loans.assign(age=ages, **{f"x{n}": cells for n, cells in enumerate(columns.values())})
    frame = frame.assign(
        LastName=drawn("Ng", "Li", "Wu"), co_applicant_race=drawn("White", "Asian")
    )
    assert drafted(frame.assign(loan_nr=frame["x6"]))["columns"]["features"] == ["score", "income"]


def test_a_score_that_settles_every_decision_is_a_feature(drafted, loans):
    frame = loans.assign(status=np.where(loans["score"] > 660, "approved", "denied"))
    assert drafted(frame)["columns"]["features"] == ["score", "income"]


def test_a_date_that_denials_lack_is_not_the_date(drafted, monitor, loans):
    frame = loans.drop(loans.index[loans["status"] == "denied"][12:])
    day = frame["decision_date"]
    drafted(frame.assign(decision_date=day.where(frame["status"] == "approved"), applied_on=day))
    assert monitor().config.columns.date == "applied_on"
    assert monitor().ingest().decided == len(frame)


@pytest.mark.parametrize(
    ("column", "pattern", "period"),
    [
        ("issue_d", "%b-%Y", "month"),
        ("decided", "%d%b%Y:09:30:00", "month"),
        ("activity_year", "%Y", "year"),
        ("Date", "%Y%m%d", "month"),
    ],
)
def test_dates_are_found_by_their_values(drafted, monitor, loans, column, pattern, period):
    days = loans["decision_date"].dt.strftime(pattern)
    table = drafted(loans.drop(columns="decision_date").assign(**{column: days}))
    assert (table["columns"]["date"], table["period"]) == (column, period)
    assert monitor().ingest().decided == SIZE


@pytest.mark.parametrize("names", [["account_opened"], ["bureau_action_date", "application_date"]])
def test_the_date_of_something_else_is_asked(drafted, open_keys, loans, names):
    drafted(
        loans.drop(columns="decision_date").assign(**dict.fromkeys(names, loans["decision_date"]))
    )
    assert open_keys() == ["columns.date"]


@pytest.mark.parametrize(("pattern", "rows"), [("%y%m%d", SIZE), ("%d/%m/%Y", 44)])
def test_a_doubtful_date_format_is_asked(
    drafted, open_keys, monitor, tmp_path, loans, pattern, rows
):
    drafted(loans.assign(decision_date=loans["decision_date"].dt.strftime(pattern))[:rows])
    assert open_keys() == ["source.date_format"]
    text = (tmp_path / "monitor.toml").read_text()
    assert pattern in text
    (tmp_path / "monitor.toml").write_text(text.replace(OPEN, pattern))
    assert monitor().ingest().decided == rows


def test_a_row_number_is_neither_an_id_nor_a_feature(drafted, loans):
    table = drafted(loans.assign(application_id=loans.index + 1, row=loans.index))
    assert "id" not in table["columns"]
    assert table["columns"]["features"] == ["score", "income"]


def test_an_id_that_repeats_is_asked(drafted, open_keys, loans):
    drafted(pd.concat([loans, loans[:20]]))
    assert open_keys() == ["columns.id"]


def test_a_full_stop_is_an_empty_cell(drafted, monitor, loans):
    late = drawn(*map(str, range(99)), *["."] * 200)
    drafted(
        loans.assign(race=loans["race"].mask(loans.index % 9 == 0, "."), months_since_late=late)
    )
    lines = monitor().check().lines
    assert "Numeric features: score, income, months_since_late" in lines
    assert [line.split()[0] for line in lines if " against White" in line] == ["Black", "Unknown"]


def test_awkward_names_stay_text(drafted, loans):
    name = 'in"come\\ # [x] é\x7f'
    table = drafted(loans.rename(columns={"income": name}).assign(**{"a\npreset = 1": 1}))
    assert table["columns"]["features"] == ["score", name]
    assert "preset" not in table["columns"]


def test_a_terminal_is_asked_and_its_answers_run(tmp_path, monitor, loans):
    frame = loans.drop(columns=["status", "race"]).assign(
        y=by_decision(loans, "ok", "ko"), afam=(loans["race"] == "Black") * 1, cosigned=drawn(0, 1)
    )
    frame.to_csv(tmp_path / "loans.csv", index=False)
    # The column, a slip, its two values; the attribute and its reference; the flag's part.
    answers = ["1", "9", "1", "1", "1", "2", "0", "1"]
    keyboard, terminal = pty.openpty()
    os.write(keyboard, "".join(f"{answer}\n" for answer in answers).encode())
    code = "import sys, pathlib, fftree.draft as d; d.write_draft(*map(pathlib.Path, sys.argv[1:]))"
    command = [sys.executable, "-c", code, "loans.csv", "monitor.toml"]
    subprocess.run(command, cwd=tmp_path, stdin=terminal, stdout=terminal, check=True, timeout=60)
    assert '"ok" (' in os.read(keyboard, 10_000).decode()
    os.close(keyboard), os.close(terminal)
    config = monitor().config
    assert (config.decision.approved, config.decision.denied) == (("ok",), ("ko",))
    assert config.sensitive["afam"].reference == "0"
    assert config.columns.features == ("score", "income", "cosigned")


def test_an_existing_file_is_kept(drafted, tmp_path, loans):
    (tmp_path / "monitor.toml").write_text("mine")
    with pytest.raises(ConfigError, match="already exists"):
        drafted(loans)
    assert (tmp_path / "monitor.toml").read_text() == "mine"


def test_a_file_without_rows_is_refused(drafted, loans):
    with pytest.raises(DataError, match=r"loans\.csv"):
        drafted(loans[:0])


def test_a_first_loan_is_not_taken_for_a_header(drafted, loans):
    with pytest.raises(DataError, match="starts with values"):
        drafted(loans, header=False)
