"""The bundles that a server has loaded, and the catalogs that it ranks against."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from callosity.engine import Catalog, Engine
from callosity.engine.bundles.bundle import SHIPPED, SHIPPED_SEGMENTER, AnyBundle, open_bundle
from callosity.engine.errors import UsageError
from callosity.server.errors import UnknownBundleError

DEFAULT_BUNDLE = "callosity"
"""Stands for the default, for callers that must give a name."""
UNREACHABLE = "the catalog cannot be reached: names are as it last gave them, and changes fail"
MOVED = "the catalog has moved to another model: photos enrolled since then are not matched"


class Engines:
    """What the callers of one catalog have: an engine for each bundle."""

    def __init__(self, engines: Sequence[Engine], default: Engine | None = None) -> None:
        """`default` is the one that has their catalog."""
        self.by_name = {engine.info().name: engine for engine in engines}
        if len(self.by_name) < len(engines):
            raise UsageError("two bundles have the same name, so callers could not choose one")
        self.identifying = [engine for engine in engines if engine.info().chain == "identify"]
        self._defaults = {engine.info().chain: engine for engine in reversed(engines)}
        if default is not None:
            self._defaults[default.info().chain] = default
        self.default = self._defaults.get("identify", engines[0])
        self.warning: str | None = None
        """Why their catalog's answers may be out of date. It tells nothing of whose that is."""

    def choose(self, name: str | None, chain: str = "identify") -> Engine:
        """The engine of that name, or else the default for that chain."""
        if name in self.by_name:
            return self.by_name[name]
        if not name or name == DEFAULT_BUNDLE:
            return self._defaults.get(chain, self.default)
        raise UnknownBundleError(
            f"there is no bundle {name[:100]!r}; this server has {', '.join(self.by_name)}"
        )

    def check_catalog(self) -> str:
        """Bring `warning` up to date, and give the cause in full. It may wait on a database."""
        if not self.identifying:
            return ""
        state = self.default.catalog_state()
        if not state.reachable:
            self.warning = UNREACHABLE
        else:
            self.warning = None if state.model in {"", self.default.bundle.model_id} else MOVED
        return state.problem


@dataclass(frozen=True)
class Bundles:
    """What to load. It can be loaded again, and in another process."""

    models: Sequence[Path] = ()
    backend: str = "auto"
    device: str = "auto"

    def load(self, catalogs: Mapping[str, str]) -> dict[str, Engines]:
        """By the name of a caller's catalog. Each bundle's networks are loaded once, for all.

        A catalog goes to the first bundle of its model. The others rank against their own.
        """
        bundles = [_opened(folder) for folder in self.models or (SHIPPED, SHIPPED_SEGMENTER)]
        opened = {"": None} | {name: Catalog(location) for name, location in catalogs.items()}
        loaded: dict[AnyBundle, Engine] = {}

        def engine(bundle: AnyBundle, catalog: Catalog | None) -> Engine:
            if bundle in loaded:
                return Engine.sharing(loaded[bundle].chain, catalog)
            loaded[bundle] = Engine(
                bundle.folder, catalog, backend=self.backend, device=self.device
            )
            return loaded[bundle]

        by_catalog = {}
        for name, catalog in opened.items():
            holder = _holder(bundles, catalog)
            own = [engine(bundle, catalog if bundle is holder else None) for bundle in bundles]
            by_catalog[name] = Engines(own, own[bundles.index(holder)])
        return by_catalog


def _opened(folder: Path) -> AnyBundle:
    """Links are followed once, so that one can be pointed at a new bundle while this one serves."""
    return open_bundle(open_bundle(folder).folder.resolve())


def _holder(bundles: Sequence[AnyBundle], catalog: Catalog | None) -> AnyBundle:
    """If none has the catalog's model, the first that identifies, whose engine will say so."""
    model = catalog.model() if catalog else ""
    return max(bundles, key=lambda b: (b.model_id == model, b.manifest.chain == "identify"))
