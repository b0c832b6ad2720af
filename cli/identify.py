"""`callosity identify`."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import BadParameter, Exit, Option

from callosity.cli import options
from callosity.cli.output import counted, note, print_answer, print_json, print_ranking, tracked


def identify(
    paths: options.Paths,
    models: options.Models = None,
    catalog: options.CatalogFile = None,
    top: Annotated[int, Option(min=1, metavar="K", help="Matches to list for each animal.")] = 5,
    where: options.Where = None,
    passports: options.Passports = False,
    box: Annotated[
        str | None, Option(metavar="X,Y,W,H", help="Identify the head in this box.")
    ] = None,
    theta: Annotated[
        float, Option(metavar="RADIANS", help="The box is turned clockwise about its centre.")
    ] = 0,
    keypoints: Annotated[
        str | None,
        Option(metavar="X,Y,X,Y", help="Take these front and back key points as they are."),
    ] = None,
    together: Annotated[
        bool, Option("--together", help="The photos show one animal: give one ranking.")
    ] = False,
    pictures: Annotated[
        Path | None, Option(metavar="DIR", help="Save each photo with its boxes and key points.")
    ] = None,
    server: options.Server = None,
    backend: options.Backend = "auto",
    device: options.Device = "auto",
    as_json: options.Json = False,
) -> None:
    """Tell which animals are in photos."""
    from callosity.engine import Cause, Engine, PhotoError, Request
    from callosity.engine.errors import UsageError
    from callosity.engine.files import save
    from callosity.engine.identify.pictures import annotated
    from callosity.engine.images.folders import mirrored

    if pictures and together:
        raise BadParameter("it cannot be used with --together", param_hint="--pictures")
    photos = find_photos(paths, pictures)
    places = mirrored(photos, paths, pictures, ".jpg") if pictures else {}
    area, points = options.numbers(box, 4, "--box"), options.numbers(keypoints, 4, "--keypoints")
    if (area or points) and (len(photos) > 1 or passports):
        raise BadParameter("--box and --keypoints are for one whole photo")
    if theta and not area:
        raise BadParameter("it needs --box", param_hint="--theta")
    pose = [points[:2], points[2:]] if points else None
    requests = [
        Request(photo, top, passports, pose, area, where=where or (), theta=theta)
        for photo in photos
    ]
    failed = False
    with options.open_target(models, catalog, backend, device, server) as target:
        if where and isinstance(target, Engine):  # a bad condition is one error, not each photo's
            note(f"ranking {counted(len(target.gallery(where).names), 'individual')}")
        if together:
            try:
                ranking = target.identify_together(requests, top=top)
            except PhotoError as error:
                print_answer(error, as_json=as_json)
                raise Exit(1) from error
            print_json(asdict(ranking)) if as_json else print_ranking(ranking)
            return
        answers = tracked(target.identify_many(requests), len(requests), "Identifying")
        for answer, photo in zip(answers, photos, strict=True):
            is_refused = isinstance(answer, PhotoError) and answer.code is Cause.BAD_REQUEST
            if is_refused and where and not (area or points):  # as a server refuses a condition
                raise UsageError(str(answer).removeprefix(f"{answer.photo}: "))
            if places and not isinstance(answer, PhotoError):
                save(places[photo], annotated(photo, answer))
            print_answer(answer, as_json=as_json)
            failed |= isinstance(answer, PhotoError)
    raise Exit(int(failed))


def find_photos(paths: Sequence[Path], *outputs: Path | None) -> list[Path]:
    from callosity.engine.errors import UsageError
    from callosity.engine.images.folders import list_photos

    own = {folder.resolve() for folder in outputs if folder}
    listing = list_photos(paths, lambda folder: folder.resolve() in own)
    if listing.skipped:
        note(f"skipped {listing.skipped} files: hidden, not photos, or RAW twins of JPEGs")
    if not listing.photos:
        raise UsageError(f"there are no photos in {', '.join(map(str, paths))}")
    return listing.photos
