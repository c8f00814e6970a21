"""The table of slides that must stay in one fold, such as near-identical sections."""

from pathlib import Path

from napari_panda.tables.headers import GROUP
from napari_panda.tables.problems import LEFT_OUT, TableError
from napari_panda.tables.table import read_table


def read_groups(path: Path | str) -> dict[str, str]:
    """Each slide's group. A bad row is an error here, since it would let a slide's twin into another fold."""
    table = read_table(path)
    column = table.column(GROUP)
    if not column:
        raise table.lacks("the group", "Name one group_id.")
    if not table.rows:
        return {}
    groups = table.records(lambda _, row: column.value(row))
    if lost := [problem for problem in table.problems if problem.action == LEFT_OUT]:
        listed = "; ".join(f"{problem.where}: {problem.cause}" for problem in lost[:10])
        raise TableError(f"{path} must give each slide one group. Correct these ({len(lost)} in all): {listed}.")
    return {image_id: group for image_id, group in groups.items() if group}
