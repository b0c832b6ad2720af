"""What every label file comes to."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from callosity.engine.geometry import Matrix, Pose
from callosity.engine.labels.sheets import is_blank


@dataclass(frozen=True, eq=False)
class Label:
    """One animal in one photo; with no individual, key points or box, a photo of no animal."""

    image: Path
    individual: str = ""
    pose: Pose | None = None
    box: tuple[float, ...] | None = None
    """x, y, width, height."""
    cells: Mapping[str, str] = field(default_factory=dict)
    """The sheet's whole row, by column. Empty for a photo that merely lies in a folder."""
    to_photo: Matrix | None = None
    """From the coordinates in `cells`, where they are not the photo's. Pose and box are."""
    theta: float = 0
    """The box is turned about its centre by so many radians, clockwise on screen."""

    @property
    def is_empty(self) -> bool:
        return (
            not (self.individual or has_marks(self.cells))
            and self.pose is None
            and self.box is None
        )


def has_marks(cells: Mapping[str, str]) -> bool:
    """Whether a row says where an animal is."""
    is_outlined = cells.get("segmentation", "") not in {"", "[]"}
    places = (cell for column, cell in cells.items() if column == "x" or column.endswith("_x"))
    return is_outlined or not all(map(is_blank, places))
