"""A real Prometheus on loopback, filled through its remote-write receiver."""

import struct
import subprocess
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection

from tests.support.outside import program
from tests.support.server import PATIENCE_SECONDS, eventually, free_port


@contextmanager
def running_prometheus(folder, series):
    """Yield its URL. Each of the series is its labels, and pairs of Unix seconds and a value."""
    address = f"127.0.0.1:{free_port()}"
    (folder / "prometheus.yml").write_text("{}")
    command = [
        program("prometheus"),
        f"--web.listen-address={address}",
        "--web.enable-remote-write-receiver",
        "--storage.tsdb.retention.time=900d",
        "--storage.tsdb.min-block-duration=90d",  # so that it takes old samples in any order
    ]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, cwd=folder, stderr=log) as process,
    ):
        try:
            eventually(lambda: _status(address, "GET", "/-/ready") == 200)
            written = b"".join(_field(1, _series(*one)) for one in series)
            assert _status(address, "POST", "/api/v1/write", _snappy(written)) == 204
            yield f"http://{address}"
        finally:
            process.kill()


def _status(address, method, path, body=None):
    with (
        suppress(ConnectionError),
        closing(HTTPConnection(address, timeout=PATIENCE_SECONDS)) as to,
    ):
        to.request(method, path, body)
        return to.getresponse().status
    return None


def _series(labels, samples):
    """Return a TimeSeries of prompb/types.proto."""
    names = (
        _field(1, _field(1, k.encode()) + _field(2, v.encode())) for k, v in sorted(labels.items())
    )
    points = (
        _field(2, b"\x09" + struct.pack("<d", value) + b"\x10" + _varint(seconds * 1000))
        for seconds, value in samples
    )
    return b"".join([*names, *points])


def _field(number, content):
    return bytes([number << 3 | 2]) + _varint(len(content)) + content


def _varint(number):
    digits = bytearray()
    while number > 127:
        digits.append(number & 127 | 128)
        number >>= 7
    return bytes([*digits, number])


def _snappy(content):
    """Return a block of one literal, which needs no compressor."""
    return _varint(len(content)) + b"\xfc" + struct.pack("<I", len(content) - 1) + content
