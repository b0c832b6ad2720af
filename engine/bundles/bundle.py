"""A bundle: the folder with a manifest, the networks and their golden inputs and outputs."""

import hashlib
import io
import json
import os
from functools import cached_property
from pathlib import Path
from typing import ClassVar

import numpy as np
from pydantic import ValidationError

from callosity.engine.arrays import Outputs, Pixels, Vector
from callosity.engine.bundles.manifest import (
    FORMAT_VERSION,
    MANIFEST,
    BaseManifest,
    Imported,
    ImportedManifest,
    Manifest,
    Role,
    SegmentManifest,
    faults,
)
from callosity.engine.errors import BundleError, UsageError
from callosity.engine.geometry import Window

MANIFEST_FILE, GOLDEN_FILE, CATALOG_FILE = "manifest.json", "golden.npz", "catalog.sqlite"
DECOYS_FILE, FACING_FILE = "decoys.npy", "facing.npy"
INPUT = "crops"
"""The name of every network's one input."""
SHIPPED = Path(__file__).parent / "shipped" / "right-whale"
SHIPPED_SEGMENTER = SHIPPED.with_name("right-whale-heads")
type Folder = str | os.PathLike[str]


class AnyBundle:
    """What the bundles of both chains have in common."""

    manifest: BaseManifest
    _kind: ClassVar[type[BaseManifest]]
    _shipped: ClassVar[Path]
    _last: ClassVar[Role]
    """The network that gives the answer."""

    def __init__(self, folder: Folder | None = None) -> None:
        self.folder = self._shipped if folder is None else bundle_folder(folder)
        self.manifest = _read_manifest(self.folder)
        if not isinstance(self.manifest, self._kind):
            raise self.other_chain()

    @cached_property
    def model_id(self) -> str:
        """Names the maker of an embedding or a heat map. Those of two makers cannot be compared."""
        spec = self.manifest.networks[self._last]
        seen = self.imported.resizing.model_dump() if self.imported else spec.window
        facts = json.dumps([self.manifest.checksums.get(network_file(self._last)), seen])
        return sha256(facts.encode())[:16]

    @property
    def imported(self) -> Imported | None:
        """None unless `callosity import` made it."""
        return self.manifest.imported if isinstance(self.manifest, ImportedManifest) else None

    def other_chain(self) -> UsageError:
        """For a caller who asks for the chain that this bundle does not have."""
        name, chain = self.manifest.name, self.manifest.chain
        return UsageError(f"the bundle {name} is for the {chain} chain only: use {chain}")

    def network(self, role: Role) -> bytes:
        """The network as ONNX."""
        return self.read(network_file(role))

    def golden(self, role: Role) -> tuple[Pixels, Outputs]:
        """Crops, and the outputs that any backend must give for them."""
        with np.load(io.BytesIO(self.read(GOLDEN_FILE))) as arrays:
            outputs = self.manifest.networks[role].tolerances
            return arrays[f"{role}.{INPUT}"], {name: arrays[f"{role}.{name}"] for name in outputs}

    def read(self, name: str) -> bytes:
        """A file of the bundle, checked against its checksum."""
        path = self.folder / name
        try:
            data = path.read_bytes()
        except OSError as error:
            raise BundleError(f"{path} cannot be read: {error.strerror}") from error
        if sha256(data) != self.manifest.checksums.get(name):
            raise BundleError(f"{path} is damaged: its checksum is not the manifest's")
        return data


class Bundle(AnyBundle):
    """For the identify chain."""

    manifest: Manifest
    _kind, _shipped, _last = Manifest, SHIPPED, "identifier"

    @cached_property
    def vector_length(self) -> int:
        return int(self.golden("identifier")[1]["embedding"].shape[1])

    @cached_property
    def decoys(self) -> Vector:
        """Typical embeddings (count, length) of photos that show no animal. There may be none."""
        if DECOYS_FILE not in self.manifest.checksums:
            return np.empty((0, self.vector_length), np.float32)
        return self._array(DECOYS_FILE)

    @cached_property
    def facing(self) -> Vector | None:
        """With this, crops and boxes may lie any way round: see `identify/facing.py`."""
        return self._array(FACING_FILE) if FACING_FILE in self.manifest.checksums else None

    @property
    def has_keypoints(self) -> bool:
        """Whether it has a locator and a key-point network."""
        return "keypoints" in self.manifest.networks

    @property
    def finds_animals(self) -> bool:
        """In whole photos. An identifier alone must be told where they are."""
        return len(self.manifest.networks) > 1

    @property
    def boxed_window(self) -> Window:
        """What a box shows of a head, where no key-point network looks into it."""
        anatomy = self.manifest.anatomy
        return anatomy.head if self.finds_animals else anatomy.passport

    def _array(self, name: str) -> Vector:
        return np.asarray(np.load(io.BytesIO(self.read(name))), np.float32)


class SegmentBundle(AnyBundle):
    manifest: SegmentManifest
    _kind, _shipped, _last = SegmentManifest, SHIPPED_SEGMENTER, "segmenter"


def open_bundle(folder: Folder | None) -> Bundle | SegmentBundle:
    """A bundle of either chain; by default the shipped one that identifies."""
    segments = folder is not None and _read_manifest(bundle_folder(folder)).chain == "segment"
    return SegmentBundle(folder) if segments else Bundle(folder)


def bundle_folder(models: Folder) -> Path:
    """A shipped bundle goes by its name, unless that is the path of another bundle."""
    folder = Path(models)
    is_shipped = str(folder) in shipped_names() and not (folder / MANIFEST_FILE).exists()
    return SHIPPED.with_name(str(folder)) if is_shipped else folder


def shipped_names() -> list[str]:
    return sorted(path.parent.name for path in SHIPPED.parent.glob(f"*/{MANIFEST_FILE}"))


def _read_manifest(folder: Path) -> BaseManifest:
    path = folder / MANIFEST_FILE
    try:
        return MANIFEST.validate_json(path.read_bytes())
    except OSError as error:
        raise BundleError(
            f"{folder} is not a bundle: {MANIFEST_FILE}: {error.strerror}. "
            f"The shipped ones are {', '.join(shipped_names())}"
        ) from error
    except ValidationError as error:
        if any(fault["loc"][-1:] == ("format_version",) for fault in error.errors()):
            problem = f"is not of format {FORMAT_VERSION} or earlier: upgrade Callosity to read it"
            raise BundleError(f"{path} {problem}") from error
        raise BundleError(f"{path} is damaged: {faults(error)}") from error


def network_file(role: Role) -> str:
    return f"{role}.onnx"


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
