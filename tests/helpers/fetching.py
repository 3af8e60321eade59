"""HTTP requests for tests, with no proxy and no redirect followed."""

import http.client
import subprocess
from contextlib import closing
from functools import partial
from types import SimpleNamespace

from support import program


def get(address, path, method="GET", tls=None, **headers):
    """The response, with its `body`. Its status is None while nothing listens there."""
    kind = partial(http.client.HTTPSConnection, context=tls) if tls else http.client.HTTPConnection
    with closing(kind(address, timeout=60)) as connection:
        try:
            connection.request(method, path, headers=headers)
            response = connection.getresponse()
        except ConnectionError:
            return SimpleNamespace(status=None)
        return SimpleNamespace(status=response.status, headers=response.headers, body=response.read())


def self_signed(folder):
    """The files of a certificate for 127.0.0.1, and of its key."""
    certificate = folder / "https.crt"
    key = folder / "https.key"
    options = "-x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes "
    options += "-subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    command = [program("openssl"), "req", *options.split(), "-out", certificate, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    return certificate, key
