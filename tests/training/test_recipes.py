import numpy as np
import pytest
import torch

from napari_panda.models.distributions import label_targets
from napari_panda.models.nn.network import Network
from napari_panda.models.spec import SlideHeadSpec
from training.errors import TrainingError
from training.fitting.augment import augment
from training.fitting.learner import cosine_factor
from training.fitting.losses import label_loss, pattern_loss, presence_loss
from training.fitting.start import Start
from training.recipe import Augmentation, load_recipe, recipe_files


def network_of(name, *settings):
    return Network(Start(load_recipe(name, ["encoder.pretrained=false", *settings])).spec).eval()


def linear_shapes(module):
    return [tuple(layer.weight.shape) for layer in module.modules() if isinstance(layer, torch.nn.Linear)]


@pytest.mark.parametrize("name", recipe_files())
def test_every_recipe_is_valid_and_described(name):
    assert load_recipe(name).description


def test_the_paper_recipe_builds_the_papers_network():
    network = network_of("paper-d60")
    assert linear_shapes(network.slide_head) == [(512, 1536), (100, 512), (120, 100)]
    assert network.encoder.power.item() == 3
    assert network.prepare(torch.full((1, 3, 1, 1), 204, dtype=torch.uint8)).flatten().tolist() == pytest.approx(
        [0.2] * 3
    )


def test_the_baseline_has_its_gate_and_ten_outputs():
    assert linear_shapes(network_of("baseline").slide_head) == [(160, 1280), (1280, 160), (10, 1280)]


def test_the_gleason_cnn_has_the_studys_filters():
    convolutions = [layer for layer in network_of("gleason-cnn").modules() if isinstance(layer, torch.nn.Conv2d)]
    assert [layer.out_channels for layer in convolutions] == [32, 64, 64, 128, 128, 256]
    assert {layer.kernel_size for layer in convolutions} == {(5, 5)}


def test_a_transformer_can_be_the_encoder():
    network = network_of("frozen", "encoder.name=test_vit", "tiling.tile_px=160")
    assert network.embed(torch.zeros(2, 3, 160, 160, dtype=torch.uint8)).shape == (2, network.encoder.width)
    with pytest.raises(TrainingError, match="cannot take this recipe's 160 px tiles"):
        network_of("frozen", "encoder.name=vit_tiny_patch16_224", "tiling.tile_px=160")


def test_a_users_file_extends_a_recipe_and_settings_come_last(tmp_path):
    (tmp_path / "mine.yaml").write_text(
        "extends: paper\nslide_head: {sigma: 3}\nstages: {slides: {learning_rate: 1e-4}}"
    )
    recipe = load_recipe(str(tmp_path / "mine.yaml"), ["slide_head.bins=12"], epochs=2)
    stage = recipe.stages["slides"]
    assert (recipe.slide_head.bins, recipe.slide_head.sigma, stage.learning_rate) == (12, 3, 1e-4)
    assert (stage.epochs, stage.batch) == (2, 6)
    assert recipe.description.endswith("Changed: slide_head.bins=12.")


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("slide_head.binz=3", "slide_head.binz"),
        ("bins", "KEY=VALUE"),
        ("stages.slides.frozen=true", "needs the bag layout"),
        ("stages.slides.batch=1", "batch of 2"),
        ("pattern_head={}", "take no pattern head"),
    ],
)
def test_a_mistake_in_a_recipe_is_named(setting, message):
    with pytest.raises(TrainingError, match=message):
        load_recipe("paper", [setting])


def test_the_ldl_loss_is_kl_from_the_target_and_skips_unknown_labels():
    target, head = label_targets(18, 2.0)[3], SlideHeadSpec()
    assert label_loss(torch.tensor(np.log(target)).float()[None], torch.tensor([3]), head) == pytest.approx(0, abs=1e-6)
    assert label_loss(torch.zeros(2, 18), torch.tensor([3, -1]), head) == pytest.approx(target @ np.log(target * 18))


def test_cumulative_targets_count_up_to_the_label():
    logits = 20 * torch.tensor([[1.0, 1, 1, -1, -1]])
    losses = [label_loss(logits, torch.tensor([label]), SlideHeadSpec(kind="cumulative")).item() for label in (3, 4)]
    assert losses == pytest.approx([0, 4], abs=1e-4)


def test_a_pure_score_slide_teaches_its_pattern_without_a_mask():
    logits = torch.zeros(20, 4, requires_grad=True)
    allowed, named = torch.tensor([[True, False, True, False]] * 20), torch.tensor([[False, False, True, False]])
    (pattern_loss(logits, allowed, 0) + presence_loss(logits, [20], named)).backward()
    push = -logits.grad.sum(dim=0)
    assert push[2] > push[0] > push[1] == push[3]


def test_the_rate_warms_up_from_a_tenth_and_falls_to_nothing():
    assert [cosine_factor(step, 10, 300) for step in (0, 10, 155, 300)] == pytest.approx([0.1, 1, 0.5, 0])


def test_augmentation_is_seeded_and_stain_leaves_glass_white():
    images = torch.randint(256, (2, 3, 32, 32), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    settings = load_recipe("default").augmentation
    first, again, other = (augment(images, settings, np.random.default_rng(seed)) for seed in (1, 1, 2))
    assert first.equal(again) and not first.equal(other)
    assert augment(images, Augmentation(), np.random.default_rng(0)).equal(images)
    white = torch.full_like(images, 255)
    assert augment(white, Augmentation(stain=1, hue=0.2, saturation=0.5), np.random.default_rng(0)).equal(white)
