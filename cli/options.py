"""Options that several commands share, and what they open."""

import os
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option

from callosity.cli.output import note

if TYPE_CHECKING:
    from callosity.engine import Catalog, Engine
    from callosity.engine.answers import BundleInfo
    from callosity.engine.catalog.database import Location
    from callosity.server import Client
    from callosity.server.remote_catalog import RemoteCatalog

TRAINING_MODULES = ("torch", "torchvision", "timm", "onnx", "onnxscript", "cachetools")

Paths = Annotated[
    list[Path], Argument(metavar="PATH...", help="Photos, or folders of them.", readable=False)
]
Threshold = Annotated[
    float | None,
    Option(min=0, max=1, metavar="T", help="The heat that a pixel needs.  [default: the bundle's]"),
]
MinArea = Annotated[
    float | None,
    Option(min=0, metavar="PX", help="Leave out smaller regions.  [default: the bundle's]"),
]
Segment = Annotated[
    bool, Option("--segment", help="Use the segment chain; a segment bundle implies it.")
]
AllRegions = Annotated[
    bool, Option("--all", help="Give every connected area, not only each class's largest.")
]
Models = Annotated[
    Path | None,
    Option(metavar="DIR", help="A bundle's folder, or a shipped one's name, such as beluga."),
]
CatalogFile = Annotated[
    str | None,  # as a Path, a URL would lose a slash
    Option(
        "--catalog",
        metavar="FILE",
        help="A catalog's file or postgresql:// URL, in place of the bundle's own.",
    ),
]
OwnCatalog = Annotated[
    str, Option("--catalog", metavar="FILE", help="The catalog's file or postgresql:// URL.")
]
CatalogOrServer = Annotated[
    str | None,
    Option(
        "--catalog", metavar="FILE", help="The catalog's file or URL, unless --server is given."
    ),
]
Where = Annotated[
    list[str] | None,
    Option(
        metavar="CONDITION",
        help="Rank only the individuals that meet it, such as sex=female, 'seen>=2020' or "
        "'place=Cape Cod Bay'. Repeatable.",
    ),
]
Backend = Annotated[
    str, Option(metavar="NAME", help="auto, onnxruntime, openvino, tensorrt or torch.")
]
Device = Annotated[str, Option(metavar="NAME", help="auto, cpu, cuda or cuda:N.")]
Server = Annotated[
    str | None,
    Option(
        metavar="HOST:PORT",
        help="Use a server. CALLOSITY_TOKEN, CALLOSITY_BUNDLE, CALLOSITY_TLS=1 and "
        "CALLOSITY_TLS_CA, _CERT and _KEY set up the connection.",
    ),
]
Passports = Annotated[bool, Option("--passports", help="The photos are passports already.")]
Splits = Annotated[
    list[str] | None,
    Option("--split", metavar="NAME", help="Keep the rows of this split. Repeatable."),
]
Frames = Annotated[
    list[Path] | None, Option(metavar="LABELS", help="Whole photos with key points. Repeatable.")
]
Empty = Annotated[Path | None, Option(metavar="LABELS", help="Photos of no animal.")]
Photos = Annotated[
    Path | None,
    Option(metavar="LABELS", help="For a segmenter: a COCO file, a sheet or a folder of photos."),
]
Masks = Annotated[
    Path | None, Option(metavar="DIR", help="Mask images, named like the photos: light on black.")
]
Drafts = Annotated[
    Path | None, Option(metavar="DIR", help="What `callosity draft` wrote, for the other photos.")
]
Json = Annotated[bool, Option("--json", help="Print JSON lines.")]


def open_target(
    models: Path | None,
    catalog: "Location | None",
    backend: str,
    device: str,
    server: str | None,
    chain: str = "identify",
) -> "Engine | Client":
    """A local engine, or a client whose server has answered. It says which on stderr."""

    if server is None:
        return open_engine(models, catalog, backend, device, chain)
    if models or catalog or (backend, device) != ("auto", "auto"):
        raise BadParameter(
            "a server has its own --models, --catalog, --backend and --device",
            param_hint="--server",
        )
    client = connect(server)
    _announce(client.info(chain))
    return client


def open_engine(
    models: Path | None, catalog: "Location | None", backend: str, device: str, chain: str
) -> "Engine":
    from callosity.engine import Engine
    from callosity.engine.bundles.bundle import Bundle, SegmentBundle

    bundle = SegmentBundle(models) if chain == "segment" else Bundle(models)
    engine = Engine(bundle.folder, catalog, backend=backend, device=device, quick_start=True)
    _announce(engine.info())
    return engine


def open_catalog(catalog: str | None, server: str | None) -> "Catalog | RemoteCatalog":
    from callosity.engine import Catalog

    require_one(catalog, server)
    return connect(server or "").catalog if catalog is None else Catalog(catalog)


def require_one(catalog: str | None, server: str | None) -> None:
    if (catalog is None) == (server is None):
        raise BadParameter("give either --catalog or --server")


def chain_of(models: Path | None, *, segment: bool) -> str:
    from callosity.engine.bundles.bundle import open_bundle

    return "segment" if segment else open_bundle(models).manifest.chain


def _announce(info: "BundleInfo") -> None:
    note(f"{info.name} on {info.backend} ({info.device})")


def connect(address: str) -> "Client":
    from callosity.server import Client

    ca, cert, key = (
        Path(v) if (v := os.environ.get(f"CALLOSITY_TLS_{name}")) else None
        for name in ("CA", "CERT", "KEY")
    )
    tls, bundle = os.environ.get("CALLOSITY_TLS") == "1", os.environ.get("CALLOSITY_BUNDLE")
    client = Client(address, bundle=bundle, tls=tls, tls_ca=ca, tls_cert=cert, tls_key=key)
    client.info()
    return client


def require(feature: str, extra: str, *modules: str) -> None:
    from callosity.engine.errors import MissingExtraError

    if not all(map(find_spec, modules)):
        raise MissingExtraError(feature, extra)


def numbers(text: str | None, count: int, option: str) -> list[float] | None:
    """The numbers of an option such as `--box 10,20,300,200` or `--size 192x80`."""
    if text is None:
        return None
    try:
        values = [float(part) for part in text.replace("x", ",").split(",")]
    except ValueError:
        values = []
    if len(values) != count:
        raise BadParameter(f"'{text}' is not {count} numbers", param_hint=option)
    return values
