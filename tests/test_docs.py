"""The README's and the docs' examples, taken from their text."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
import typer

import training.cli
from napari_panda.cli import main as cli
from napari_panda.synthetic import write_cohort
from tests.helpers import TINY_BAGS, table
from training.tables import read_labels, read_panel

ROOT = Path(__file__).parent.parent
PAGES = {path.name: path for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
PROGRAMS = {"napari-panda": cli.app, "python -m training": training.cli.app}


def text_of(page):
    return PAGES[page].read_text(encoding="utf-8")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text_of(page), re.DOTALL | re.MULTILINE)


def commands(lines):
    """Each line's program, and its arguments."""
    for line in lines.replace("\\\n", " ").splitlines():
        for program in PROGRAMS:
            if line.startswith(f"{program} "):
                yield program, shlex.split(line.removeprefix(program), comments=True)


def test_the_python_examples_run(capsys):
    examples = [block for page in PAGES for block in blocks(page, "python")]
    for example in examples:
        exec(example, {})
    assert examples and "Finding the tissue" in capsys.readouterr().out


def test_the_example_tables_are_read_without_a_problem(tmp_path):
    for example, read in zip(blocks("tables.md", "csv"), (read_labels, read_panel), strict=True):
        (tmp_path / "table.csv").write_text(example, encoding="utf-8")
        rows, problems = read(tmp_path / "table.csv")
        assert rows and not problems


@pytest.mark.parametrize("page", PAGES)
def test_every_command_and_option_exists(page):
    quoted = re.findall(r"(?<!`)`([^`\n]+)`", text_of(page))
    for program, arguments in commands("\n".join(blocks(page, "sh") + quoted)):
        command = typer.main.get_command(PROGRAMS[program])
        while arguments and arguments[0].islower() and hasattr(command, "commands"):
            command = command.commands[arguments.pop(0)]
        assert set(re.findall(r"--[a-z-]+", " ".join(arguments))) <= {o for p in command.params for o in p.opts}


@pytest.mark.parametrize("page", PAGES)
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text_of(page)):
        path = PAGES[page].parent / target if target else PAGES[page]
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_first_commands_for_training_and_grading_work_in_turn(run, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_cohort(Path("DIR"), slides=8, seed=1, length_mm=0.6, width_mm=0.3, mpp=2.0)
    shutil.copytree("DIR/train_images", "SLIDES")
    small = ["--epochs=1", "--folds=1", "--device=cpu", *(f"--set={setting}" for setting in TINY_BAGS)]
    for program, arguments in commands(blocks("training.md", "sh")[0] + blocks("README.md", "sh")[1]):
        if arguments[0].islower():  # the viewer has tests of its own
            assert not (run if program == "napari-panda" else command)(*arguments, *small * (arguments[0] == "fit"))
    assert len(table(Path("RESULTS"))) == 8
