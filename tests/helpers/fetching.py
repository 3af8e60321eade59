"""HTTP requests for tests, with no proxy and no redirect followed."""

import http.client
from contextlib import closing
from types import SimpleNamespace


def get(address, path, method="GET", **headers):
    """The response, with its `body`. Its status is None while nothing listens there."""
    with closing(http.client.HTTPConnection(address, timeout=60)) as connection:
        try:
            connection.request(method, path, headers=headers)
            response = connection.getresponse()
        except ConnectionError:
            return SimpleNamespace(status=None)
        return SimpleNamespace(status=response.status, headers=response.headers, body=response.read())
