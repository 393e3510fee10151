"""`nodeopt serve` as a process on loopback, and a PostgreSQL for it."""

import hashlib
import http.client
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psycopg
from msgspec.structs import replace

from bot.model import wire
from tests.support.command import NODEOPT
from tests.support.outside import ROOT, program

PATIENCE_SECONDS = 120

# In conda-forge's layout.
_LOADED_BY_POSTGRES = (
    "lib/dict_snowball.so",
    "lib/plpgsql.so",
    "share/*",
    "share/extension/plpgsql*",
    "share/timezonesets/*",
    "share/tsearch_data/*",
)


def eventually(look, explain=str):
    """The first true thing that `look` returns."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := look()):
        assert time.monotonic() < deadline, f"It never happened.\n{explain()}"
        time.sleep(0.05)
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as handler:
        return handler.getsockname()[1]


def token_of(name):
    return f"token-of-{name}"


def holder(name, **settings):
    """The configuration of a cluster or a bill."""
    return {"token_sha256": hashlib.sha256(token_of(name).encode()).hexdigest(), **settings}


def taken(report, hours_ago=0):
    return replace(report, taken_at=datetime.now(UTC) - timedelta(hours=hours_ago))


class Server:
    def __init__(self, folder, config, *, github=None, env=None):
        self.folder = folder
        limits = {"requests_per_minute": 1_000_000}  # tests poll
        self.config = {"reviews": {"after_push_seconds": 0}, "limits": limits, **config}
        self.env = env or {}
        self.port = 0
        if github:
            self.use(github)

    def use(self, github):
        (self.folder / "app.pem").write_text(github.private_key)
        self.env["NODEOPT_GITHUB_WEBHOOK_SECRET"] = github.webhook_secret
        self.config["github"] = {
            "app_id": int(github.app_id),
            "api_url": github.api_url,
            "private_key_file": "app.pem",
        }

    def arguments(self, port=0):
        (self.folder / "server.yml").write_text(json.dumps(self.config))
        places = ["--config", self.folder / "server.yml", "--data-dir", self.folder / "data"]
        return ["serve", *places, "--port", str(port)]

    def __enter__(self):
        (self.folder / "log").unlink(missing_ok=True)  # an earlier run's workers may hold it open
        scratch = self.folder / "tmp"  # a killed server cannot remove its cache
        scratch.mkdir(exist_ok=True)
        with (self.folder / "log").open("w") as log:
            self.process = subprocess.Popen(
                [*NODEOPT, *self.arguments(self.port)],
                stderr=log,
                cwd=ROOT,
                env=os.environ | {"TMPDIR": str(scratch)} | self.env,
            )
        try:
            self.url = self.until(lambda: self.events("listening"))[0]["url"]
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_):
        if self.process.returncode is None:
            self.stop()

    def stop(self):
        self.process.terminate()
        try:
            assert self.process.wait(PATIENCE_SECONDS) == 0, self.log
        finally:
            self.kill()
        assert self.events("stopped"), self.log
        assert "Traceback" not in self.log, self.log

    def kill(self):
        self.process.kill()
        self.process.wait()

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def events(self, name):
        lines = [line for line in self.log.split("\n")[:-1] if line.startswith("{")]
        return [event for event in map(json.loads, lines) if event["event"] == name]

    def until(self, look):
        def look_while_running():
            assert self.process.poll() is None, self.log
            return look()

        return eventually(look_while_running, lambda: self.log)

    def request(self, method, path, body=None, token=None, headers=None):
        """The status and the JSON of the answer."""
        headers = (headers or {}) | ({"Authorization": f"Bearer {token}"} if token else {})
        address = self.url.removeprefix("http://")
        with closing(http.client.HTTPConnection(address, timeout=PATIENCE_SECONDS)) as connection:
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            return response.status, json.load(response)

    def push_report(self, cluster, report):
        return self.request("POST", "/v1/reports", wire.encode(report), token_of(cluster))

    def push_bill(self, name, bill, *, force=False):
        path = "/v1/bills?force=true" if force else "/v1/bills"
        return self.request("POST", path, wire.encode(bill), token_of(name))

    def deliver(self, delivery):
        return self.request("POST", "/webhooks/github", delivery.body, headers=delivery.headers)

    def status(self, cluster):
        path = f"/v1/clusters/{cluster}/review"
        code, status = self.request("GET", path, token=token_of(cluster))
        assert code == 200, status
        return status

    def status_when(self, cluster, holds):
        return self.until(lambda: holds(status := self.status(cluster)) and status)

    def reviewed_after(self, cluster, action):
        """The status once a review has begun after `action` did, and has ended."""
        start = datetime.now(UTC)
        action()
        return self.status_when(
            cluster,
            lambda s: s["attempted_at"] and datetime.fromisoformat(s["attempted_at"]) > start,
        )


class Postgres:
    def __init__(self, programs, data, options):
        port = free_port()
        self.url = f"postgresql://nodeopt@127.0.0.1:{port}"
        address = ["-h", "127.0.0.1", "-p", str(port), "-k", ""]
        # Not UTC, so that a time that depends on the server's zone shows. This one needs no file.
        settings = ["-F", "-c", "timezone=JST-9", "-c", "log_min_messages=panic"]
        self._command = [programs / "postgres", "-D", data, *address, *settings]
        self._options = options

    def start(self):
        self._process = subprocess.Popen(self._command, **self._options)

    def crash(self):
        """With no checkpoint, so the next start recovers from the log."""
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()

    def connect(self):
        try:
            return psycopg.connect(f"{self.url}/postgres", autocommit=True)
        except psycopg.OperationalError:
            return None

    def new_database(self):
        name = f"test_{uuid.uuid4().hex}"
        with eventually(self.connect) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{self.url}/{name}"


def _move_prefix(executable, old, new):
    """Rewrite the paths that conda wrote into a program, in the padding that it left after each."""
    old, new = bytes(old), bytes(new)
    padded_path = re.escape(old) + rb"(/[a-z/]+)\0{%d,}" % (max(len(new) - len(old), 0) + 1)

    def moved(match):
        return (new + match[1]).ljust(len(match[0]), b"\0")

    executable.write_bytes(re.sub(padded_path, moved, executable.read_bytes()))


def _programs_for(user, programs, folder):
    """The folder of PostgreSQL's programs, or of a copy if `user` cannot reach them."""
    try:
        subprocess.run(
            [programs / "initdb", "--version"], user=user, capture_output=True, check=True
        )
        return programs
    except PermissionError:  # they are below a private folder, such as root's home
        pass
    prefix, copy = programs.parent, folder / "programs"
    files = {programs / "initdb", programs / "postgres"}
    linked = subprocess.check_output(["ldd", *files], text=True)
    files |= {Path(os.path.normpath(path)) for path in re.findall(r"=> (.+) \(0x", linked)}
    for pattern in _LOADED_BY_POSTGRES:
        files |= set(prefix.glob(pattern))
    for file in files:
        if file.is_relative_to(prefix) and file.is_file():
            target = copy / file.relative_to(prefix)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, target)
    for name in ("initdb", "postgres"):
        _move_prefix(copy / programs.name / name, prefix, copy)
    for path in (copy, *copy.rglob("*")):
        shutil.chown(path, user)
    return copy / programs.name


@contextmanager
def running_postgres():
    programs = Path(program("initdb")).resolve().parent
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL does not run as root
    # Root's own TMPDIR may be private too.
    with tempfile.TemporaryDirectory(dir="/tmp" if user else None) as folder:
        if user:
            shutil.chown(folder, user)
            programs = _programs_for(user, programs, Path(folder))
        initdb, data = programs / "initdb", Path(folder, "data")
        options = {"user": user, "cwd": folder, "stdout": subprocess.DEVNULL}
        subprocess.run(
            [initdb, data, "--username=nodeopt", "--auth=trust", "--no-sync", "--encoding=UTF8"],
            check=True,
            **options,
        )
        postgres = Postgres(programs, data, options)
        postgres.start()
        try:
            yield postgres
        finally:
            postgres.crash()
