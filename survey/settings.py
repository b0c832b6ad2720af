"""How a survey was asked for. The journal keeps this, so that a review needs only its folder."""

import json
from dataclasses import asdict, dataclass, field

from callosity.engine.bundles.bundle import CATALOG_FILE, AnyBundle, sha256

DEFAULT_GAP_S = 120
_VIDEO_READER = 2  # goes up when a release gives a video's frames other pixels or times


@dataclass(frozen=True)
class Method:
    """All that a result depends on, besides the file and the bundle."""

    threshold: float | None = None
    min_area: float | None = None
    all_regions: bool = False
    frames_per_s: float = 1
    passports: bool = False

    def key(self, bundle: AnyBundle, *, for_video: bool) -> str:
        """Changes when results go out of date. A catalog plays no part: ranking comes later."""
        facts = bundle.manifest.model_dump(exclude={"name", "origin", "licence", "calibration"})
        facts["checksums"].pop(CATALOG_FILE, None)
        options = asdict(self) | {"frames_per_s": float(self.frames_per_s) if for_video else 0.0}
        if self.threshold is None:
            options["threshold"] = facts["thresholds"].get("heat")
        if not self.passports:  # stored keys were made without it, and must stay valid
            del options["passports"]
        if for_video:
            options["reader"] = _VIDEO_READER
        return sha256(json.dumps([facts, options], sort_keys=True).encode())[:16]


@dataclass(frozen=True)
class WildbookFacts:
    species: str = ""
    location_id: str = ""
    box_class: str = ""
    """The site's name for what a box shows. Without it, Wildbook takes no box."""


@dataclass(frozen=True)
class Settings:
    method: Method = field(default_factory=Method)
    gap_s: float = DEFAULT_GAP_S
    watch_list: tuple[str, ...] = ()
    where: tuple[str, ...] = ()
    """Conditions on the catalog's candidates."""
    wildbook: WildbookFacts = field(default_factory=WildbookFacts)
    folder: str = ""
    """Of the photos. A survey fills in this and the rest."""
    out: str = ""
    models: str = ""
    """The bundle's folder, or a shipped one's name."""
    catalog: str = ""
    """Empty for the bundle's own."""

    def as_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> "Settings":
        fields = json.loads(text)
        fields |= {name: tuple(fields[name]) for name in ("watch_list", "where")}
        fields["method"] = Method(**fields["method"])
        fields["wildbook"] = WildbookFacts(**fields["wildbook"])
        return cls(**fields)
