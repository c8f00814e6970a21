"""What the panel says and offers, by the model's call."""

import pytest

from napari_panda.models.zoo.catalogue import remove_model
from napari_panda.settings import load_settings, user_folder
from napari_panda.workers.messages import Install
from tests.helpers import BAG, MOSAIC, always, write_model


@pytest.fixture
def use(panel):
    def choose(*networks, grade):
        panel.settings.choose(write_model(user_folder() / "models" / "chosen", *networks, change=always(grade)).name)

    yield choose
    remove_model("chosen")


def test_without_ruling_cancer_out_there_is_no_benign_and_no_agree(panel, use, drop, grade, click, biopsy_path):
    use(BAG, grade=0)
    drop(biopsy_path)
    grade()
    assert panel.result_view.headline.text() == "Cancer not ruled out"
    assert (panel.verdict_bar.sign_button.text(), panel.verdict_bar.sign_button.isEnabled()) == ("Sign", False)
    click(panel.result_view.check_button)
    assert panel.spots_view.isVisible() and panel.spots_view.gallery.currentRow() == 0


def test_a_provisional_answer_shows_and_cannot_be_agreed_with(panel, use, drop, grade, biopsy_path):
    use(MOSAIC, MOSAIC, grade=2)
    drop(biopsy_path)
    shown = set()

    def look():
        shown.add((panel.result_view.headline.text(), panel.verdict_bar.sign_button.isEnabled()))

    panel.session.progressed.connect(look)
    grade()
    panel.session.progressed.disconnect(look)
    assert shown == {("", False), ("Provisional: 3+4 (ISUP 2)", False)}
    assert panel.result_view.headline.text() == "ISUP grade 2 · Gleason 3+4"


def test_the_winners_model_is_offered_while_the_bundled_one_is_in_use(panel, use, click, monkeypatch):
    offer, orders = panel.winner_offer, []
    monkeypatch.setattr(panel.settings.adder.jobs, "start", lambda order, _: orders.append(order))
    if offer.open_button.isVisible():
        click(offer.open_button)
    click(offer.later_button)
    assert load_settings().winner_declined and not offer.details.isVisible()
    click(offer.open_button)
    click(offer.accept_button)
    assert orders == [Install("panda-winner")]
    click(panel.settings.adder.activity.cancel_button)
    use(BAG, grade=2)
    assert offer.isHidden()
