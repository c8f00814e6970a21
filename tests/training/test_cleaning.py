import pytest

from napari_panda.errors import PandaError
from training.held_out.cleaning import find_suspects, write_suspects
from training.tables import Label, Prediction, read_labels, read_predictions


def test_score_comes_before_distribution_before_grade_and_worst_comes_first():
    labels = [Label(name, 0) for name in "abcde"]
    predictions = [
        Prediction("a", 5, (0, 0, 0, 0, 0, 1), score=0.0),
        Prediction("b", 0, (0.5, 0, 0, 0, 0, 0.5)),
        Prediction("c", 3),
        Prediction("d", 1),
    ]
    assert [(one.image_id, one.gap) for one in find_suspects(labels, predictions)] == [("c", 3), ("b", 2.5)]


def test_a_slide_exactly_at_the_gap_is_kept():
    assert find_suspects([Label("a", 3)], [Prediction("a", 4, score=4.4)], gap=1.4) == []


@pytest.mark.parametrize("gap", [-1, float("nan")])
def test_a_meaningless_gap_is_refused(gap):
    with pytest.raises(PandaError, match="0 or more"):
        find_suspects([Label("a", 3)], [Prediction("a", 3)], gap)


def test_the_list_reads_back_as_labels_and_as_predictions(tmp_path):
    labels, predictions = [Label("=a", 1, "3+3", "north", "p1")], [Prediction("=a", 4, score=4.25)]
    write_suspects(tmp_path / "suspects.csv", find_suspects(labels, predictions))
    assert "'=a" in (tmp_path / "suspects.csv").read_text()
    assert read_labels(tmp_path / "suspects.csv") == (labels, [])
    assert read_predictions(tmp_path / "suspects.csv") == (predictions, [])


def test_keeps_the_slides_that_the_winning_team_kept(shared_data):
    tables = shared_data / "panda-tables"
    labels, _ = read_labels(tables / "train.csv", keep_contradictions=True)
    suspects = find_suspects(labels, read_predictions(tables / "winner_out_of_fold.csv")[0])
    kept = {label.image_id for label in labels} - {suspect.image_id for suspect in suspects}
    assert len(kept) == 10_013
    assert kept == {one.image_id for one in read_predictions(tables / "winner_kept_gap_1.6.csv")[0]}
