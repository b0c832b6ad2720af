"""Plain HTTP: a photo as the body, and a line of `--json` as the answer."""

from typing import Any

from aiohttp import web

from callosity.engine.answers import as_json
from callosity.engine.errors import CallosityError, PhotoError, UsageError
from callosity.engine.images.reading import MAX_FILE_BYTES
from callosity.server.chains import CHAINS, Json
from callosity.server.messages import BUNDLE_KEY
from callosity.server.web.calls import HttpCall, json_response


async def answer(chain: str, call: HttpCall) -> web.Response:
    request, engines = call.request, call.engines()
    values: dict[str, Any] = dict(request.query)
    if "where" in values:
        values["where"] = request.query.getall("where")
    engine = engines.choose(values.pop("bundle", request.headers.get(BUNDLE_KEY)), chain)
    options = CHAINS[chain].read(values, call.caller)
    if request.content_type == "multipart/form-data":
        raise UsageError("send the photo itself as the body, as curl's --data-binary does")
    priority = call.admit()
    photo = await call.body(MAX_FILE_BYTES, options.name)
    work = options.work(engine, [photo], lambda answers: PhotoError.raised(answers[0]))
    return json_response(await call.core.queue.run(work, priority))


def refusal(error: CallosityError) -> Json:
    if isinstance(error, PhotoError):
        return as_json(error)
    return {"error": {"code": error.status.cause, "message": str(error)}}
