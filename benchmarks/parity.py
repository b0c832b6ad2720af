"""Whether two sets of answers agree, and whether an engine's lanes disturb each other."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from callosity.benchmarks.speed import Row
from callosity.engine import Engine
from callosity.engine.answers import Animal, Answer, as_json
from callosity.engine.errors import PhotoError
from callosity.engine.geometry import keypoint_error
from callosity.engine.request import Request

MAX_KEYPOINT_SHIFT = 0.05  # of d
MAX_OTHER_MATCHES = 0.005  # the share of animals with another first match that is no near tie
# Rounding decides a head that scores so little over the threshold, and a first match whose
# probability is within this factor of the other's. In an INT8 bundle, changing one in a hundred
# of the crops' values by one level moved those odds by up to a factor of 2.
NEAR_SCORE, NEAR_ODDS = 0.1, 2
_SAME_ANIMAL = 0.5  # in d
_BATCH_SIZES = (1, 3, 8, 20)  # so that lanes meet on unlike kernels and buffers


def parity(answers: Sequence[Answer], expected: Sequence[Answer], threshold: float) -> Row:
    """How closely the answers follow the expected ones. `threshold` is the bundle's, for a head."""
    pairs: list[tuple[Animal, Animal]] = []
    differing, near_ties = [], 0
    for ours, theirs in zip(answers, expected, strict=True):
        if isinstance(ours, PhotoError) or isinstance(theirs, PhotoError):
            if getattr(ours, "code", None) != getattr(theirs, "code", None):
                differing.append(ours.photo)
            continue
        paired, unpaired = _paired(ours.animals, theirs.animals)
        pairs += paired
        if all(animal.score < threshold + NEAR_SCORE for animal in unpaired):
            near_ties += len(unpaired)
        else:
            differing.append(ours.photo)
    renamed = [(a, b) for a, b in pairs if _first(a) != _first(b)]
    tied = sum(_nearly_first(a, _first(b)) and _nearly_first(b, _first(a)) for a, b in renamed)
    shift = max((keypoint_error(a.pose, b.pose) for a, b in pairs), default=0)
    names_agree = bool(pairs) and len(renamed) - tied <= MAX_OTHER_MATCHES * len(pairs)
    return {
        "passed": not differing and shift <= MAX_KEYPOINT_SHIFT and names_agree,
        "animals": len(pairs),
        "same_top_1": 1 - len(renamed) / len(pairs) if pairs else 0,
        "near_ties": near_ties + tied,
        "keypoint_shift_d": shift,
        "differing": differing,
    }


def races(engine: Engine, requests: Sequence[Request], photos: int) -> Row:
    """Runs a few batches alone, then again and again on all lanes until it has done `photos`.

    The same batch gets the same kernels, so rounding excuses nothing: every digit must repeat.
    """
    batches = [
        [requests[(start + i) % len(requests)] for i in range(size)]
        for start, size in enumerate(_BATCH_SIZES)
    ]
    rounds = -(-photos // sum(_BATCH_SIZES))
    alone = [engine.answer(batch) for batch in batches]
    with ThreadPoolExecutor(max(2, engine.chain.backend.limits.lanes)) as lanes:
        differing = {
            ours.photo
            for both in zip(lanes.map(engine.answer, batches * rounds), alone * rounds, strict=True)
            for ours, theirs in zip(*both, strict=True)
            if as_json(ours) != as_json(theirs)
        }
    count = rounds * sum(_BATCH_SIZES)
    return {"passed": not differing, "photos": count, "differing": sorted(differing)}


def _paired(
    ours: Sequence[Animal], theirs: Sequence[Animal]
) -> tuple[list[tuple[Animal, Animal]], list[Animal]]:
    """The animals that both found, and those that only one did."""
    pairs, unpaired, left = [], [], list(theirs)
    for animal in ours:
        errors = [keypoint_error(animal.pose, other.pose) for other in left]
        if errors and min(errors) < _SAME_ANIMAL:
            pairs.append((animal, left.pop(errors.index(min(errors)))))
        else:
            unpaired.append(animal)
    return pairs, unpaired + left


def _first(animal: Animal) -> str | None:
    return animal.matches[0].individual if animal.matches else None


def _nearly_first(animal: Animal, individual: str | None) -> bool:
    return any(
        match.individual == individual
        and match.probability * NEAR_ODDS >= animal.matches[0].probability
        for match in animal.matches
    )
