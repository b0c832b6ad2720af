"""`callosity segment` and `callosity draft`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Exit, Option

from callosity.cli import options
from callosity.cli.identify import find_photos
from callosity.cli.output import note, print_answer, tracked


def segment(
    paths: options.Paths,
    models: options.Models = None,
    threshold: options.Threshold = None,
    min_area: options.MinArea = None,
    all_regions: options.AllRegions = False,
    masks: Annotated[
        Path | None, Option(metavar="DIR", help="Save each photo's mask here, as a PNG.")
    ] = None,
    overlays: Annotated[
        Path | None, Option(metavar="DIR", help="Save each photo with its heat and regions here.")
    ] = None,
    crops: Annotated[
        Path | None,
        Option(metavar="DIR", help="Save each photo's largest region here, to train on."),
    ] = None,
    server: options.Server = None,
    backend: options.Backend = "auto",
    device: options.Device = "auto",
    as_json: options.Json = False,
) -> None:
    """Show which pixels of photos are the animal, or which individual."""
    from callosity.engine import PhotoError, SegmentRequest
    from callosity.engine.files import save
    from callosity.engine.identify.region_crops import region_crop
    from callosity.engine.images.folders import mirrored

    photos = find_photos(paths, masks, overlays, crops)
    places = {
        kind: mirrored(photos, paths, folder, suffix)
        for kind, folder, suffix in (("mask", masks, ".png"), ("overlay", overlays, ".jpg"))
        if folder
    }
    if crops and overlays and crops.resolve() == overlays.resolve():
        raise BadParameter("it needs another folder than --overlays", param_hint="--crops")
    crop_places = mirrored(photos, paths, crops, ".jpg") if crops else {}
    requests = (
        SegmentRequest(
            photo, threshold, min_area, all_regions, bool(masks or crops), bool(overlays)
        )
        for photo in photos
    )
    failed = False
    with options.open_target(models, None, backend, device, server, "segment") as target:
        answers = tracked(target.segment_many(requests), len(photos), "Segmenting")
        for answer, photo in zip(answers, photos, strict=True):
            if isinstance(answer, PhotoError):
                failed = True
            else:
                for kind, own in places.items():
                    save(own[photo], getattr(answer, kind))
                if crops and (crop := region_crop(photo, answer)):
                    save(crop_places[photo], crop)
            print_answer(answer, as_json=as_json)
    raise Exit(int(failed))


def draft(
    labels: Annotated[
        Path, Argument(metavar="LABELS", help="A folder of photos, a sheet or a COCO file.")
    ],
    out: Annotated[Path, Option(metavar="DIR", help="For the drafts and their contact sheets.")],
    models: options.Models = None,
    masks: options.Masks = None,
    split: options.Splits = None,
    threshold: options.Threshold = None,
    server: options.Server = None,
    backend: options.Backend = "auto",
    device: options.Device = "auto",
) -> None:
    """Let a segmenter draft a rectangular mask for each photo that has no mask."""
    from callosity.engine.labels.masks import CONTACT_SHEETS, read_masked
    from callosity.training.data import drafting

    out.mkdir(parents=True, exist_ok=True)
    photos = read_masked(labels, split or (), masks, out)
    with options.open_target(models, None, backend, device, server, "segment") as target:
        job = drafting.Drafting(photos, labels if labels.is_dir() else labels.parent, out)
        outcomes = list(tracked(job.run(target, threshold), len(job.places), "Drafting"))
    for outcome in outcomes:
        if outcome.problem:
            note(outcome.problem)
    drafted = sum(outcome.problem is None for outcome in outcomes)
    print(
        f"drafted {drafted} of {len(outcomes)} photos; {len(photos) - len(outcomes)} had a mask "
        f"or a draft, or show no animal.\nCheck them in {out / CONTACT_SHEETS}, and delete or "
        "repaint any draft that is wrong."
    )
    raise Exit(int(any(outcome.failed for outcome in outcomes)))
