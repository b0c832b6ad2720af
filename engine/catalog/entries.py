"""What a catalog holds, and what is given to it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from callosity.engine.arrays import Vector
from callosity.engine.errors import PhotoError
from callosity.engine.identify.crops import Crop
from callosity.engine.images.reading import Source
from callosity.engine.request import Request, as_request


@dataclass(frozen=True)
class Circumstances:
    """When and where a photo was taken. What is not known is empty."""

    time: str = ""
    """An ISO 8601 date, or date and time, by the local clock."""
    latitude: float | None = field(default=None, repr=False)  # so that no log gets a position
    longitude: float | None = field(default=None, repr=False)
    place: str = ""
    encounter: str = ""

    @property
    def date(self) -> str:
        return self.time[:10]

    @property
    def occasion(self) -> str:
        """Its day, or else its encounter. Photos of one occasion are much easier to match."""
        return self.date or self.encounter


@dataclass(frozen=True)
class Facts:
    """What is known of an individual. What is not is empty."""

    sex: str = ""
    """`female` or `male`."""
    birth_year: int | None = None
    death: str = ""
    """A year, an ISO 8601 date, or `dead` if nobody knows when."""
    other_names: tuple[str, ...] = ()
    attributes: Mapping[str, str] = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class Enrolment:
    """A photo to enrol, with what is known about it."""

    individual: str
    photo: Source | Request
    circumstances: Circumstances = Circumstances()
    """The photo's EXIF data fills the gaps."""
    facts: Facts = Facts()
    sha256: str = ""
    """If given, a file with another checksum is refused."""
    overrule: bool = False
    """Enrol it even if it seems to show no head."""
    distinct: bool = False
    """It is another individual than one with nearly its name, as `123` beside `0123`."""

    @property
    def request(self) -> Request:
        """What the chain must do with the photo."""
        return replace(as_request(self.photo), keep_crops=True, check_head=not self.overrule)


@dataclass(frozen=True, eq=False)
class Entry:
    """One embedded head, or a mean of several."""

    individual: str
    name: str
    """The photo's. For a mean of several photos, the individual's name where it was made."""
    vector: Vector
    crop: Crop | None = None
    photos: int = 1
    circumstances: Circumstances = Circumstances()
    facts: Facts = Facts()
    decision: str = ""
    """The key of the review decision that enrols it, by which it is corrected or taken back."""
    adopt: bool = False
    """If the individual has this head already, by no decision, that entry takes the key."""
    individual_id: str = ""
    """If the catalog knows this id, it says whose the entry is, whatever the name has become."""
    distinct: bool = False
    """As in `Enrolment`."""
    former_sha256: str = ""
    """The checksum that format 1 gave its file, which for a progressive JPEG is another."""

    @property
    def sha256(self) -> str | None:
        return self.crop.sha256 if self.crop else None


@dataclass(frozen=True)
class Photo:
    """An entry as the catalog lists it, without its pixels and its vector."""

    id: int
    """It lasts through every change, and is never given to another photo."""
    name: str
    individual: str
    individual_id: str
    photos: int
    sha256: str | None
    """Of the photo's file. A mean has none, and no crop."""
    circumstances: Circumstances = Circumstances()
    decision: str = ""


@dataclass(frozen=True)
class Outcome:
    """What became of an entry that was offered to a catalog."""

    photo: Photo | None = None
    """The entry that holds its head now, which is another individual's after a conflict."""
    added: bool = False
    refusal: PhotoError | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Individual:
    name: str
    photos: int
    id: str = ""
    """It lasts through renames. `Catalog.identities` follows it through merges too."""
    facts: Facts = Facts()
    first_seen: str = ""
    last_seen: str = ""
    """Dates, if any photo has one."""


@dataclass(frozen=True)
class Identity:
    """Who an id stands for now."""

    id: str
    name: str
    removed: bool = False


@dataclass(frozen=True)
class Change:
    number: int
    time: str
    action: str
    summary: str
    model: str
    undone: bool
