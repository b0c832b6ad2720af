"""The errors that only a server raises."""

from callosity.engine.errors import CallosityError, Status


class UnauthenticatedError(CallosityError):
    status = Status("unauthenticated", "UNAUTHENTICATED", 401)


class ForbiddenError(CallosityError):
    status = Status("forbidden", "PERMISSION_DENIED", 403)


class UnknownBundleError(CallosityError):
    status = Status("unknown_bundle", "NOT_FOUND", 404)


class SlowUploadError(CallosityError):
    status = Status("slow_upload", "DEADLINE_EXCEEDED", 408)


class StoppingError(CallosityError):
    status = Status("stopping", "UNAVAILABLE", 503)


class BadUriError(CallosityError):
    status = Status("bad_uri", "INVALID_ARGUMENT", 400)


class UnlistedHostError(CallosityError):
    status = Status("unlisted_host", "PERMISSION_DENIED", 403)


class NoPhotoAtUriError(CallosityError):
    """A photo's host has answered, and would answer the same again."""

    status = Status("fetch", "INVALID_ARGUMENT", 422)


class HostDownError(CallosityError):
    status = Status("fetch", "UNAVAILABLE", 502)


class SlowHostError(CallosityError):
    status = Status("fetch", "DEADLINE_EXCEEDED", 504)
