"""Moves entries from one model to another."""

import shlex
from collections.abc import Iterable, Iterator

from callosity.engine.arrays import Vector
from callosity.engine.bundles.bundle import SHIPPED, Bundle
from callosity.engine.catalog.database import Url
from callosity.engine.catalog.enrolment import embed_crops
from callosity.engine.catalog.entries import Entry
from callosity.engine.catalog.gallery import bundled_catalog
from callosity.engine.catalog.store import Catalog
from callosity.engine.errors import BundleError, CatalogError, PhotoError
from callosity.engine.identify.chain import IdentifyChain


def require_model(catalog: Catalog, bundle: Bundle) -> None:
    """The error ends with the command that mends it, ready to be pasted into a shell."""
    if (present := catalog.model()) in {"", bundle.model_id}:
        return
    problem = (
        f"{catalog} holds vectors of model {present}, and this bundle is model {bundle.model_id}"
    )
    if catalog.read_only:
        raise BundleError(f"{problem}: export the bundle again")
    place, how = catalog.path, "run"
    if isinstance(place, Url) and str(place) != place.secret:
        how = "with the password in PGPASSWORD, run"
    command = ["callosity", "catalog", "reembed", "--catalog"]
    command.append(str(place if isinstance(place, Url) else place.absolute()))
    if bundle.folder.resolve() != SHIPPED.resolve():
        command += ["--models", str(bundle.folder.absolute())]
    raise CatalogError(f"{problem}: {how} {shlex.join(command)}")


def embedded_again(
    chain: IdentifyChain, entries: Iterable[tuple[int, Entry]]
) -> Iterator[tuple[int, Entry, Vector | None]]:
    """Each entry with the vector that this chain gives it, if there is one to be had.

    An entry that came from a bundle's catalog has no crop, and takes the vector that the chain's
    bundle has under the same name.
    """
    bundled = {entry.name: entry.vector for _, entry in bundled_catalog(chain.bundle).entries()}

    def embed(batch: list[tuple[int, Entry]]) -> list[tuple[int, Entry, Vector | None]]:
        vectors = iter(embed_crops(chain, [(e.name, e.crop) for _, e in batch if e.crop]))
        return [
            (photo, e, PhotoError.raised(next(vectors)) if e.crop else bundled.get(e.name))
            for photo, e in batch
        ]

    return chain.in_lanes(embed, entries)


def reembed(
    catalog: Catalog, chain: IdentifyChain, *, drop_missing: bool = False
) -> tuple[int, list[str]]:
    """Move a catalog to the chain's model. Returns how many entries moved, and those dropped.

    Others may go on changing the catalog: what they enrol meanwhile is moved too. An entry that
    can get no vector stops the move, unless `drop_missing` is set.
    """
    model = chain.bundle.model_id
    vectors: dict[int, Vector | None] = {}
    missing: list[str] = []
    while True:
        waiting = (pair for pair in catalog.entries(not_of_model=model) if pair[0] not in vectors)
        for photo, entry, vector in embedded_again(chain, waiting):
            vectors[photo] = vector
            if vector is None:
                missing.append(entry.individual)
        if missing and not drop_missing:
            raise CatalogError(
                f"{catalog} is unchanged: {len(missing)} entries have no stored crop, and "
                f"--drop-missing would drop them: {', '.join(sorted(missing))}"
            )
        if not vectors or catalog.replace_vectors(vectors, model):
            return len(vectors) - len(missing), sorted(missing)
