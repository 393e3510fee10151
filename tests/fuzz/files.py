"""The files that people give us: configuration, and dumps of a cluster."""

import gzip
import json
import tempfile
from contextlib import contextmanager
from pathlib import Path

import msgspec
import yaml

from bot.cluster.dump import read_reports
from bot.config_file import ConfigError, read_file
from bot.model import wire
from bot.model.errors import InputError
from bot.model.report import ClusterReport
from bot.model.settings import RepositorySettings
from bot.server.config import read_config
from tests.fuzz import examples, mutate
from tests.fuzz.harness import Target, refused
from tests.fuzz.splices import YAML_PIECES
from tests.support.server import holder

_READERS = {"settings": lambda path: read_file(path, RepositorySettings), "server": read_config}
_CONFIGURATIONS = {
    "settings": {
        "ignore_pools": ["ci", "staging/*"],
        "allowed_changes": ["sizes", "spot"],
        "exclude_families": ["c5*"],
        "headroom_percent": 15,
        "node_fee_hourly": 0.5,
        "dashboard": True,
        "pull_requests": {"min_monthly_saving": 50, "labels": ["cost"], "reviewers": ["@a/b"]},
        "sources": [{"cluster": "prod", "path": "clusters/prod"}],
    },
    "server": {
        "clusters": {"prod": holder("prod", bill="main", repositories=["acme/infra"])},
        "bills": {"main": holder("main")},
        "github": {"app_id": 1, "private_key_file": "app.pem", "api_url": "http://127.0.0.1:1"},
        "reviews": {"daily_at": "03:17", "workers": 2},
    },
}
_DUMP = {"apiVersion": "v1", "kind": "List", "items": examples.OBJECTS}


@contextmanager
def _saved(content):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "input")).write_bytes(content)
        yield path


def _encoded(rng, text):
    encoding = rng.choice(["utf-8"] * 6 + ["utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
    return text.encode(encoding, errors="surrogatepass")


def _as_yaml(data):
    return yaml.dump(data, Dumper=yaml.CSafeDumper)


def _configuration(rng):
    kind, data = rng.choice(list(_CONFIGURATIONS.items()))
    if rng.random() < 0.5:
        return kind, _encoded(rng, mutate.as_json(mutate.tree(rng, data)))
    return kind, _encoded(rng, mutate.text(rng, _as_yaml(data), YAML_PIECES))


def _check_configuration(case):
    kind, content = case
    with _saved(content) as path:
        try:
            found = _READERS[kind](path)
        except ConfigError as error:
            return refused(error, naming=f"{path}:")
    # Settings are hashed, and sent between processes, as JSON.
    assert msgspec.json.decode(msgspec.json.encode(found), type=type(found)) == found
    return True


def _dump(rng):
    way = rng.random()
    if way < 0.7:
        text = mutate.as_json(mutate.tree(rng, _DUMP))
    else:
        some = json.loads(json.dumps(rng.sample(examples.OBJECTS, 3)))
        parts = map(json.dumps, some) if way < 0.8 else map(_as_yaml, some)
        text = mutate.text(rng, "\n---\n".join(parts), (*YAML_PIECES, "!!set ", "==== START logs "))
    content = _encoded(rng, text)
    return gzip.compress(content, mtime=0)[: rng.choice((None, -9))] if way < 0.04 else content


def _check_dump(content):
    with _saved(content) as path:
        try:
            (report,) = read_reports([path])
        except InputError as error:
            return refused(error, naming=str(path))
    assert wire.decode(wire.encode(report), ClusterReport, "again") == report
    examples.review_and_draw(report)
    return True


CONFIGURATIONS = Target(_configuration, _check_configuration)
DUMPS = Target(_dump, _check_dump)
