"""Calls a server of ours over HTTP."""

import base64
import http.client
import json
from contextlib import closing


def data_uri(upload):
    return f"data:image/jpeg;base64,{base64.b64encode(upload.data).decode()}"


def exchange(address, path, body, headers=None, tls=None, method="POST"):
    """The status, the content and the headers. A dict is sent as JSON, and JSON comes back read."""
    connection = (
        http.client.HTTPSConnection(address, context=tls, timeout=60)
        if tls
        else http.client.HTTPConnection(address, timeout=60)
    )
    with closing(connection):
        connection.request(
            method, path, json.dumps(body) if isinstance(body, dict) else body, headers or {}
        )
        reply = connection.getresponse()
        content, is_json = reply.read(), "json" in reply.headers.get("Content-Type", "")
        return reply.status, json.loads(content) if is_json else content, reply.headers


def post(*arguments, **options):
    return exchange(*arguments, **options)[:2]


def get(address, path, headers=None):
    return post(address, path, None, headers, method="GET")
