"""What can go wrong, split by whose fault it is: one photo's, or the call's as a whole."""

from collections.abc import Callable
from enum import StrEnum
from typing import NamedTuple


class Status(NamedTuple):
    """How a server reports an error."""

    cause: str
    """For programs to tell errors apart by, and for the metrics."""
    grpc: str
    """The name of a gRPC status code."""
    http: int
    """Callers retry 408, 429 and 5xx, some for ever: a fault of theirs needs another status."""


class CallosityError(Exception):
    """Base of every error that Callosity raises on purpose. Its text is meant for the user."""

    status = Status("failed", "INTERNAL", 500)


class Cause(StrEnum):
    """Why a photo got no answer. The values are the `code` of `--json` and of the gRPC API."""

    EMPTY = "empty"
    TRUNCATED = "truncated"
    CORRUPT = "corrupt"
    NOT_A_PHOTO = "not_a_photo"
    UNSUPPORTED = "unsupported"
    UNREADABLE = "unreadable"
    TOO_LARGE = "too_large"
    BAD_REQUEST = "bad_request"
    NO_ANIMAL = "no_animal"
    SEVERAL_ANIMALS = "several_animals"
    CONFLICT = "conflict"
    INTERNAL = "internal"


class PhotoError(CallosityError):
    """One photo got no answer. Its batch mates are not affected."""

    def __init__(self, photo: str, code: Cause, message: str) -> None:
        super().__init__(photo, code, message)
        self.photo = photo
        self.code = code
        self.message = message
        # Even a fault of ours is no 5xx: the same photo would meet it again.
        self.status = Status(
            code.value,
            "INTERNAL" if code is Cause.INTERNAL else "INVALID_ARGUMENT",
            413 if code is Cause.TOO_LARGE else 422,
        )

    def __str__(self) -> str:
        return self.message

    @classmethod
    def of(cls, photo: str, code: Cause, predicate: str) -> "PhotoError":
        """An error whose message is the photo's name followed by `predicate`."""
        return cls(photo, code, f"{photo} {predicate}")

    @classmethod
    def cut_short(cls, photo: str) -> "PhotoError":
        return cls.of(photo, Cause.TRUNCATED, "ends before its last row of pixels")

    @classmethod
    def caught[In, Out](cls, step: Callable[[In], Out], photo: In) -> "Out | PhotoError":
        """What `step` gives for a photo, or the error it raises, to be passed on in its place."""
        try:
            return step(photo)
        except PhotoError as error:
            # A fresh error, as this one's traceback would keep the file's bytes alive.
            return cls(error.photo, error.code, error.message)

    @staticmethod
    def raised[Out](result: "Out | PhotoError") -> Out:
        """The reverse of `caught`."""
        if isinstance(result, PhotoError):
            raise result
        return result


class UsageError(CallosityError):
    """The call asks for something that makes no sense."""

    status = Status("usage", "INVALID_ARGUMENT", 400)


class LabelError(CallosityError):
    """A label file cannot be used as it is."""


class BundleError(CallosityError):
    """A bundle is missing, damaged or too new."""


class BackendError(CallosityError):
    """A backend or device cannot run here, or gives wrong answers."""


class CatalogError(CallosityError):
    """A catalog cannot be opened or changed as asked."""

    status = Status("catalog", "FAILED_PRECONDITION", 409)


class CatalogUnavailableError(CatalogError):
    """A catalog's database cannot be reached. The same call may succeed later."""

    status = Status("catalog_unavailable", "UNAVAILABLE", 503)


class MissingExtraError(CallosityError):
    """A feature needs packages that a plain install leaves out."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(
            f"{feature} needs the '{extra}' extra: run pip install '.[{extra}]' in the checkout"
        )


class ServerError(CallosityError):
    """A server cannot start, cannot be reached, or will not take the call."""


class BusyError(ServerError):
    """The server is full. The same call may be made again after a pause."""

    status = Status("busy", "RESOURCE_EXHAUSTED", 429)
