"""`callosity serve`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Option

from callosity.cli import options
from callosity.cli.output import print_json


def serve(
    port: Annotated[int, Option(min=0, max=65535, help="For gRPC. 0 takes any free port.")] = 50051,
    http_port: Annotated[
        int | None, Option(min=0, max=65535, help="Also serve HTTP: /v1, /v2 and Wildbook.")
    ] = None,
    metrics_port: Annotated[
        int | None, Option(min=0, max=65535, help="Also serve Prometheus metrics.")
    ] = None,
    host: Annotated[
        str, Option(help="For gRPC and HTTP. Beyond loopback, it needs authentication.")
    ] = "127.0.0.1",
    metrics_host: Annotated[
        str, Option(help="For the metrics, which need no authentication.")
    ] = "127.0.0.1",
    models: Annotated[
        list[Path] | None,
        Option(metavar="DIR", help="A bundle; the first of each chain is its default. Repeatable."),
    ] = None,
    catalog: Annotated[
        list[str] | None,
        Option(
            metavar="[NAME=]FILE",
            help="A catalog's file or postgresql:// URL. Repeatable, with a name for each.",
        ),
    ] = None,
    backend: options.Backend = "auto",
    device: options.Device = "auto",
    workers: Annotated[
        int, Option(min=1, max=256, help="Processes that share the ports; see the manual.")
    ] = 1,
    max_photos: Annotated[
        int | None, Option(min=1, help="Photos held at once; by default 8 batches a lane.")
    ] = None,
    max_megabytes: Annotated[
        int, Option(min=1, help="Their total size, with those still arriving.")
    ] = 512,
    token_file: Annotated[
        list[str] | None,
        Option(
            metavar="[NAME=]FILE",
            help="Bearer tokens, one a line, for that catalog. Repeatable. Also CALLOSITY_TOKEN.",
        ),
    ] = None,
    curator_token_file: Annotated[
        list[str] | None,
        Option(
            metavar="[NAME=]FILE",
            help="Tokens that may also change it. Repeatable. Also CALLOSITY_CURATOR_TOKEN.",
        ),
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
            help="An address or network that needs no token for Wildbook's calls. Repeatable.",
        ),
    ] = None,
    image_host: Annotated[
        list[str] | None,
        Option(metavar="HOST[:PORT]", help="Where Wildbook's photos may be. Repeatable."),
    ] = None,
    ia_class: Annotated[str, Option(help="The class that Wildbook is told.")] = "right_whale_head",
    vector_length: Annotated[
        int, Option(min=1, max=16384, help="What vectors are padded to for Wildbook.")
    ] = 2152,
) -> None:
    """Serve until SIGTERM. When ready, it prints its addresses as one JSON line."""
    from callosity.server.engines import Bundles
    from callosity.server.settings import Settings, read_catalogs, read_tokens
    from callosity.server.workers import serve

    settings = Settings(
        host=host,
        port=port,
        http_port=http_port,
        metrics_port=metrics_port,
        metrics_host=metrics_host,
        max_photos=max_photos,
        max_megabytes=max_megabytes,
        catalogs=read_catalogs(catalog or ()),
        tokens=read_tokens(token_file or (), curator_token_file or ()),
        tls_cert=tls_cert,
        tls_key=tls_key,
        tls_client_ca=tls_client_ca,
        http_clients=http_client or (),
        image_hosts=image_host or (),
        ia_class=ia_class,
        vector_length=vector_length,
    )
    bundles = Bundles(models or (), backend, device)
    serve(bundles, settings, workers, lambda addresses: print_json(asdict(addresses)))
