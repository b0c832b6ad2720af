"""Puts a bundle's files in its folder, which appears whole or not at all."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from callosity.engine.arrays import Outputs, Pixels
from callosity.engine.bundles.bundle import (
    GOLDEN_FILE,
    INPUT,
    MANIFEST_FILE,
    AnyBundle,
    network_file,
    open_bundle,
    sha256,
)
from callosity.engine.bundles.manifest import MANIFEST, NetworkSpec, Role, faults
from callosity.engine.errors import UsageError


@dataclass(frozen=True)
class Exported:
    """One network, ready to be written."""

    onnx: bytes
    spec: NetworkSpec
    golden: tuple[Pixels, Outputs]
    parity: dict[str, float]


def borrowed(bundle: AnyBundle, role: Role) -> Exported:
    """One of another bundle's networks, as it is."""
    return Exported(bundle.network(role), bundle.manifest.networks[role], bundle.golden(role), {})


def require_free(out: Path) -> None:
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UsageError(f"{out} exists already")


@contextmanager
def new_bundle(out: Path) -> Iterator[Path]:
    """A hidden folder to fill, which becomes `out` unless an error is raised."""
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=".") as scratch:
        folder = Path(scratch, "bundle")
        folder.mkdir()
        yield folder
        if out.exists():
            out.rmdir()
        folder.rename(out)


def write_networks(folder: Path, networks: Mapping[Role, Exported]) -> None:
    golden: dict[str, Any] = {}
    for role, network in networks.items():
        (folder / network_file(role)).write_bytes(network.onnx)
        crops, outputs = network.golden
        golden |= {f"{role}.{key}": value for key, value in {INPUT: crops, **outputs}.items()}
    np.savez_compressed(folder / GOLDEN_FILE, allow_pickle=False, **golden)


def sealed(folder: Path, facts: dict[str, Any]) -> AnyBundle:
    """Write the manifest for the files that are in the folder now."""
    files = sorted(path for path in folder.iterdir() if path.name != MANIFEST_FILE)
    try:
        manifest = MANIFEST.validate_python(
            facts | {"checksums": {path.name: sha256(path.read_bytes()) for path in files}}
        )
    except ValidationError as error:
        raise UsageError(f"this is no bundle: {faults(error)}") from error
    (folder / MANIFEST_FILE).write_text(manifest.model_dump_json(indent=2) + "\n", "utf-8")
    return open_bundle(folder)
