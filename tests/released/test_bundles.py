"""Files as released versions wrote them, from drawn whales. They must open for ever."""

from callosity.engine import Engine
from support import RELEASED, photo


def test_a_bundle_of_format_1():
    for backend in ("onnxruntime", "torch"):
        engine = Engine(RELEASED / "bundle-1", backend=backend, device="cpu")
        (animal,) = engine.identify(photo(), passport=True).animals
        assert {match.individual for match in animal.matches} == {"a", "b"}
