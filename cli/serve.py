"""`callosity serve`."""

import json
import logging
import os
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

from typer import Option

from callosity.cli import options
from callosity.cli.output import print_json

log = logging.getLogger("callosity")


def serve(
    port: Annotated[int, Option(min=0, max=65535, help="For gRPC. 0 takes any free port.")] = 50051,
    http_port: Annotated[
        int | None, Option(min=0, max=65535, help="Also open the HTTP door for Wildbook.")
    ] = None,
    metrics_port: Annotated[
        int | None, Option(min=0, max=65535, help="Also serve Prometheus metrics.")
    ] = None,
    host: Annotated[
        str, Option(help="For gRPC and HTTP. Beyond loopback, it needs authentication.")
    ] = "127.0.0.1",
    models: Annotated[
        list[Path] | None,
        Option(metavar="DIR", help="A bundle; the first of each chain is its default. Repeatable."),
    ] = None,
    catalog: Annotated[
        Path | None, Option(metavar="FILE", help="A catalog for the default bundle.")
    ] = None,
    backend: options.Backend = "auto",
    device: options.Device = "auto",
    max_photos: Annotated[
        int | None, Option(min=1, help="Photos held at once; by default 8 batches a lane.")
    ] = None,
    max_megabytes: Annotated[int, Option(min=1, help="Their total size.")] = 512,
    token_file: Annotated[
        Path | None, Option(help="Bearer tokens, one a line. Also CALLOSITY_TOKEN.")
    ] = None,
    curator_token_file: Annotated[
        Path | None,
        Option(help="Tokens that may also change the catalog. Also CALLOSITY_CURATOR_TOKEN."),
    ] = None,
    tls_cert: Annotated[Path | None, Option(help="The server's certificate chain, as PEM.")] = None,
    tls_key: Annotated[Path | None, Option(help="Its private key.")] = None,
    tls_client_ca: Annotated[
        Path | None, Option(help="Admit only callers certified by this authority.")
    ] = None,
    http_client: Annotated[
        list[str] | None,
        Option(
            metavar="ADDRESS",
            help="An address or network that needs no token for HTTP. Repeatable.",
        ),
    ] = None,
    image_host: Annotated[
        list[str] | None,
        Option(metavar="HOST[:PORT]", help="Where the HTTP door may fetch photos. Repeatable."),
    ] = None,
    ia_class: Annotated[
        str, Option(help="The class that Wildbook is told.")
    ] = "right_whale+head_aerial",
    vector_length: Annotated[
        int, Option(min=1, max=16384, help="What vectors are padded to for Wildbook.")
    ] = 2152,
) -> None:
    """Serve over gRPC until SIGTERM. When ready, it prints its addresses as one JSON line."""
    from callosity.engine import Engine
    from callosity.engine.bundles.bundle import SHIPPED_SEGMENTER, open_bundle
    from callosity.server import server
    from callosity.server.access import Access, read_tokens
    from callosity.server.settings import Settings

    settings = Settings(
        host=host,
        port=port,
        http_port=http_port,
        metrics_port=metrics_port,
        max_photos=max_photos,
        max_megabytes=max_megabytes,
        tls_cert=tls_cert,
        tls_key=tls_key,
        tls_client_ca=tls_client_ca,
        tokens=read_tokens(token_file, os.environ.get("CALLOSITY_TOKEN")),
        curator_tokens=read_tokens(curator_token_file, os.environ.get("CALLOSITY_CURATOR_TOKEN")),
        http_clients=http_client or (),
        image_hosts=image_host or (),
        ia_class=ia_class,
        vector_length=vector_length,
    )
    Access(settings)  # refuses unsafe settings now, as loading the networks can take minutes
    logging.root.handlers[0].setFormatter(JsonLines())
    log.setLevel(logging.INFO)
    folders: list[Path | None] = [*models] if models else [None, SHIPPED_SEGMENTER]
    chains = [open_bundle(folder).manifest.chain for folder in folders]
    default = chains.index("identify") if "identify" in chains else 0
    engines = [
        Engine(folder, catalog if i == default else None, backend=backend, device=device)
        for i, folder in enumerate(folders)
    ]

    def ready(addresses: server.Addresses) -> None:
        log.info(
            "ready",
            extra={"fields": {**asdict(addresses), "bundles": [asdict(e.info()) for e in engines]}},
        )
        print_json(asdict(addresses))

    server.serve(engines, settings, ready)


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        line = {"time": time, "level": record.levelname.lower(), "event": super().format(record)}
        return json.dumps(line | getattr(record, "fields", {}))
