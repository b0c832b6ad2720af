"""Files as released versions wrote them, from drawn whales. They must open for ever."""

from callosity.engine import Engine
from support import RELEASED, photo, whale


def test_a_bundle_of_format_1():
    for backend in ("onnxruntime", "torch"):
        engine = Engine(RELEASED / "bundle-1", backend=backend, device="cpu")
        (animal,) = engine.identify(photo(), passport=True).animals
        assert {match.individual for match in animal.matches} == {"a", "b"}


def test_a_segment_bundle_of_format_1():
    for backend in ("onnxruntime", "torch"):
        engine = Engine(RELEASED / "segment-bundle-1", backend=backend, device="cpu")
        (region,) = engine.segment(photo()).regions
        x, y, width, height = region.box
        assert ((whale().pose > (x, y)) & (whale().pose < (x + width, y + height))).all()
