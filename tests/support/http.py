"""Calls a server of ours over HTTP."""

import base64
import http.client
import json
from contextlib import closing


def data_uri(upload):
    return f"data:image/jpeg;base64,{base64.b64encode(upload.data).decode()}"


def post(address, path, body, headers=None, tls=None, method="POST"):
    connection = (
        http.client.HTTPSConnection(address, context=tls)
        if tls
        else http.client.HTTPConnection(address)
    )
    with closing(connection):
        connection.request(
            method, path, body if isinstance(body, bytes) else json.dumps(body), headers or {}
        )
        reply = connection.getresponse()
        content = reply.read()
        return reply.status, json.loads(content) if "json" in reply.headers[
            "Content-Type"
        ] else content
