import random
import zipfile

import openpyxl
import pytest

from napari_panda.files import write_csv
from napari_panda.tables import raw_tables
from training.tables import (
    Label,
    Prediction,
    TableError,
    read_groups,
    read_labels,
    read_panel,
    read_prediction_table,
    read_predictions,
)

OWN = "image_id,status,isup_grade,gleason_score," + ",".join(f"p_isup_{grade}" for grade in range(6)) + ",message"
FOREIGN = ",".join(f"prob_{grade}" for grade in range(6))


@pytest.fixture
def table(tmp_path):
    def write(*lines):
        path = tmp_path / "table.csv"
        path.write_bytes("\n".join(lines).encode())
        return path

    return write


def ids(records):
    return [record.image_id for record in records]


@pytest.mark.parametrize(
    "text",
    [
        "image_id,data_provider,isup_grade,gleason_score\n007,Zürich,2,3+4\n",
        "\ufeffSlide ID;Lab;ISUP (0-5);Gleason\r\n007;Zürich;2,0;3 + 4\r\n",
        "Biopsies, spring\n\nID\tCentre\tGrade group\n\t\t\n 007 \tZürich\xa0\tGG2\n\n",
        'sep=|\n|image|hospital|primary|secondary\n0|"007"|Zürich|3|4',
        "image_id,lab,isup,ISUP grade\r007,Zürich,2,ISUP 2\rimage_id,lab,isup,ISUP grade\r",
    ],
)
def test_layouts_give_the_same_label(table, text):
    assert read_labels(table(text)) == ([Label("007", 2, "3+4", "Zürich", "")], [])


@pytest.mark.parametrize(
    ("grade", "score", "expected"),
    [
        ("", "3+4=7", (2, "3+4")),
        ("", "7 (4+3)", (3, "4+3")),
        ("", "Gleason 7b", (3, "4+3")),
        ("n/a", "Negative", (0, "0+0")),
        ("benign", "", (0, "0+0")),
        ("", "6", (1, "3+3")),
        ("", "8", (4, None)),
        ("3", "7", (3, "4+3")),
        ("2.0", "", (2, "3+4")),
        ("2.00E+00", "3+4.", (2, "3+4")),
        ("Grade group IV", "", (4, None)),
        ("5", "10", (5, "5+5")),
    ],
)
def test_grade_and_score_complete_each_other(table, grade, score, expected):
    assert read_labels(table("id,isup,gleason", f"a,{grade},{score}")) == ([Label("a", *expected)], [])


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("a,,7", "3+4 or 4+3"),
        ("a,6,", "from 0 to 5"),
        ("a,-1,", "from 0 to 5"),
        ("a,2.5,", "from 0 to 5"),
        ("a,,2+3", "not a Gleason score"),
        ("a,,3+4=8", "not a Gleason score"),
        ("a,2,4+3", "contradicts"),
        ("a,1,negative", "contradicts"),
        ("a,,", "no grade"),
        (",1,3+3", "no slide id"),
        ("1.23457E+31,1,3+3", "rounded the id"),
        ("a,2,0,3+4", "more cells"),
        ('"a,1,3+3', "no grade"),
    ],
)
def test_a_bad_row_is_reported_and_blocks_no_other(table, row, cause):
    labels, (problem,) = read_labels(table("id,isup,gleason", "x,0,", "", row, "y,1,"))
    assert ids(labels) == ["x", "y"]
    assert (problem.where, problem.action) == ("table.csv, row 4", "left out")
    assert cause in problem.cause


def test_a_contradiction_can_be_kept_without_its_score(table):
    labels, (problem,) = read_labels(table("id,isup,gleason", "a,2,4+3"), keep_contradictions=True)
    assert labels == [Label("a", 2, None)]
    assert problem.action.startswith("kept")


def test_repeats_are_kept_once_unless_they_conflict(table):
    labels, problems = read_labels(table("id,isup", "a,1", "b,2", "a,GG1", "b,3"))
    assert ids(labels) == ["a"]
    assert [(one.image_id, one.action) for one in problems] == [
        ("b", "left out"),
        ("a", "kept once"),
        ("b", "left out"),
    ]


def test_labs_are_merged_and_placeholders_are_not_patients(table):
    labels, problems = read_labels(table("id,isup,lab,patient,case", "a,1,St Olav,7,1", "b,1,ST  OLAV,n/a,2"))
    assert [(label.lab, label.patient) for label in labels] == [("St Olav", "7"), ("St Olav", "")]
    assert [problem.action for problem in problems] == ["kept without a patient"]


def test_a_column_that_may_name_the_patient_is_pointed_out(table):
    _, (problem,) = read_labels(table("id,isup,Patient MRN", "a,1,7"))
    assert "Patient MRN" in problem.where


def test_ids_survive_our_own_writer(tmp_path):
    names = ["-a", "=b", "'c", "NA", "1.0", "d,e", 'f"g', "h\ni"]
    write_csv(tmp_path / "t.csv", ["image_id", "isup_grade"], [{"image_id": name, "isup_grade": 1} for name in names])
    assert ids(read_labels(tmp_path / "t.csv")[0]) == names


def test_workbook_is_read_as_it_is_shown(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Slides")
    for row in (["Study"], [], ["Slide", "ISUP", "Patient"], [12.0, 2.0, "p1"], [7, 0], ["x", "#REF!", "p2"]):
        sheet.append(row)
    sheet["A5"].number_format = "000"
    sheet.merge_cells("C4:C5")
    book.copy_worksheet(sheet)
    book.save(tmp_path / "t.xlsx")
    labels, problems = read_labels(tmp_path / "t.xlsx")
    assert labels == [Label("12", 2, "3+4", "", "p1"), Label("007", 0, "0+0", "", "p1")]
    assert [one.where for one in problems] == ["t.xlsx, sheet 'Slides Copy'", "t.xlsx, sheet 'Slides', row 6"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", b"", "is empty"),
        ("t.csv", b"id,isup\n", "no usable row"),
        ("t.csv", b"id,isup\na,9\n", "row 2.*from 0 to 5"),
        ("t.csv", b"a,1\nb,2\n", "no header"),
        ("t.csv", b"id,age\na,71\n", "no column for the ISUP grade.*'age'"),
        ("t.csv", b"id,isup,grade\na,1,1\nb,2,3\n", "'isup', 'grade'.*row 3"),
        ("t.csv", "id,isup\né,1\n".encode("cp1252"), "UTF-8"),
        ("t.csv", "id,isup\na,1\n".encode("utf-16-le"), "UTF-8"),
        pytest.param("t.csv", b"x" * 200_000, "not CSV", id="one long cell"),
        ("t.xlsx", b"id,isup\na,1\n", "not an Excel workbook"),
        ("t.xls", b"", "Save the table as .xlsx"),
        ("t.csv", None, "cannot be opened"),
    ],
)
def test_an_unusable_table_is_named_with_its_cause(tmp_path, name, content, message):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(TableError, match=f"{name}.*{message}"):
        read_labels(tmp_path / name)


def test_size_limit_counts_a_workbook_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr(raw_tables, "MAX_MEGABYTES", 1)
    (tmp_path / "t.csv").write_bytes(b" " * 2_000_000)
    with zipfile.ZipFile(tmp_path / "t.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(tmp_path / "t.csv", "sheet.xml")
    for name in ("t.csv", "t.xlsx"):
        with pytest.raises(TableError, match="may hold 1 MB"):
            read_labels(tmp_path / name)


def test_every_row_is_read_or_reported(table):
    generator = random.Random(0)
    cells = ["", "0", "2", "7", "3+4", "5 + 5", "GG9", "n/a", "²", "1e400", "benign", "=1", ";", "0.5", "graded"]
    for _ in range(30):
        rows = [f"s{number},{','.join(generator.choices(cells, k=generator.randrange(12)))}" for number in range(30)]
        path = table(OWN, "good,graded,1", *rows)
        for read in (read_labels, read_predictions):
            records, problems = read(path)
            left_out = [problem for problem in problems if problem.action == "left out"]
            assert sorted(ids(records) + ids(left_out)) == sorted(["good", *(f"s{number}" for number in range(30))])


def test_own_grades_keep_their_grade_and_report_the_ungraded(table):
    path = table(f"{OWN},expected_grade", "a,graded,1,3+3,.75,.25,0,0,0,0,,.25", "b,refused,,,,,,,,,not H&E,")
    predictions, (problem,) = read_predictions(path)
    assert predictions == [Prediction("a", 1, (0.75, 0.25, 0, 0, 0, 0), 0.25)]
    assert (problem.image_id, problem.cause) == ("b", "not graded (status 'refused'): not H&E")


@pytest.mark.parametrize(
    ("header", "row", "column", "used", "grade"),
    [
        ("isup_grade", "3", None, "isup_grade", 3),
        ("isup_grade,preds,probs_raw", "3,1,1.2", None, "preds", 1),
        ("isup_grade,Predicted ISUP", "3,1", None, "Predicted ISUP", 1),
        ("preds,published_grade", "3,1", "Published grade", "published_grade", 1),
        (f"isup_grade_x,{FOREIGN}", "0,.3,.1,.2,.4,0,0", None, "probabilities", 2),
        (FOREIGN, "51%,49%,0,0,0,0", None, "probabilities", 0),
        (f"isup_grade,{FOREIGN}", "1,0,1,0,0,0,0", None, "isup_grade", 1),
        (f"isup_grade,{FOREIGN}", "5,0,1,0,0,0,0", "probabilities", "probabilities", 1),
    ],
)
def test_choice_of_the_grade_column(table, header, row, column, used, grade):
    read = read_prediction_table(table(f"image_id,{header}", f"a,{row}"), column=column)
    assert (read.column, read.predictions[0].isup, read.problems) == (used, grade, [])


@pytest.mark.parametrize(
    ("header", "row", "column", "message"),
    [
        (f"isup_grade,{FOREIGN}", "5,0,1,0,0,0,0", None, "may be the label"),
        ("isup_grade,probs_raw", "5,1.2", None, "may be the label"),
        ("isup_grade,model_a", "5,1", "model_b", "no column for 'model_b'.*'model_a'"),
        ("pred,prediction", "1,2", None, "'prediction', 'pred'"),
        ("age", "71", None, "--column"),
    ],
)
def test_a_doubtful_grade_column_is_not_guessed(table, header, row, column, message):
    with pytest.raises(TableError, match=message):
        read_predictions(table(f"image_id,{header}", f"a,{row}"), column=column)


@pytest.mark.parametrize("shares", ["1,1,0,0,0,0", "1.5,-.5,0,0,0,0", "1,,0,0,0,0", "inf,0,0,0,0,0"])
def test_bad_probabilities_do_not_cost_the_grade(table, shares):
    predictions, (problem,) = read_predictions(table(f"id,pred,{FOREIGN}", f"a,1,{shares}"))
    assert predictions == [Prediction("a", 1)]
    assert problem.action == "kept without probabilities"


def test_groups(table):
    assert read_groups(table("image_id,group_id,index_in_group", "a,0,0", "b,0,1", "c,,")) == {"a": "0", "b": "0"}
    with pytest.raises(TableError, match="row 3"):
        read_groups(table("image_id,group_id", "a,0", "b,0", "b,1"))


def test_panel_takes_readers_only(table):
    panel, problems = read_panel(table("id,Ann,Bo,isup_grade,note", "a,1,,1,pale", "b,GG2,4+3,2,", "c,9,0,0,"))
    assert panel == {"Ann": {"a": 1, "b": 2}, "Bo": {"b": 3, "c": 0}}
    assert [one.where.split(", ")[1] for one in problems] == ["column 'isup_grade'", "column 'note'", "row 4"]


def test_panda_tables(shared_data):
    labels, (problem,) = read_labels(shared_data / "panda-tables/train.csv")
    assert len(labels) == 10_615
    assert problem.cause == "ISUP grade 2 contradicts Gleason score 4+3"
    groups = read_groups(shared_data / "panda-tables/duplicates.csv")
    assert (len(groups), len(set(groups.values()))) == (2121, 631)
