"""Charts and overlays around one pool, rendered by the real programs."""

import os
from pathlib import Path

import pytest

from bot.cluster.dump import report_of
from bot.model.changes import change_to
from bot.sources.documents import is_called
from bot.sources.edit.proof import Baseline
from bot.sources.edit.search import EditSearch
from bot.sources.files import Files
from bot.sources.formats.helm import Chart, Release, Values
from bot.sources.formats.inputs import Written
from bot.sources.formats.kustomize import Overlay
from bot.sources.refusals import Place, Refused
from bot.sources.subjects.locate import locate
from bot.sources.subjects.node_pools import LivePool, field_change
from tests.sources.cases import POOL, WIDEN, folder
from tests.support.outside import program

HERE = Place("here")
CHART = "apiVersion: v2\nname: pool\nversion: 1.0.0\n"
TEMPLATE = "chart/templates/pool.yaml"
SOONER = {"consolidateAfter": "5m"}


@pytest.fixture
def repository(tmp_path, monkeypatch):
    folders = [str(Path(program(name)).parent) for name in ("helm", "kustomize")]
    monkeypatch.setenv("PATH", os.pathsep.join(folders))
    return lambda files: Files(folder(tmp_path / "repository", files))


def chart(template=POOL, values=""):
    return {"chart/Chart.yaml": CHART, TEMPLATE: template, "chart/values.yaml": values}


def release(files, *layers, name="pool"):
    layers = [Values(Written(files, one)) if isinstance(one, str) else one for one in layers]
    return Release(files, HERE, Chart(files, "chart"), name, layers=layers)


def overlay(files, path, **more):
    return Overlay(files, HERE, path, **more)


def subject_of(pool):
    report = report_of([pool], "test")
    return LivePool(report, report.node_pools[0])


def proved(unit, wanted=WIDEN, others=(), name="general", live=None):
    """The live pool is what the unit renders, unless it is given."""
    own = Baseline(unit)
    subject = subject_of(live or next(x for x in own.objects if is_called(x, "NodePool", name)))
    spec = subject.report.node_pools[0].spec
    changes = [field_change(change_to(spec, *setting)) for setting in wanted.items()]
    match = locate(subject, unit, own.objects, changes, is_named=True)
    found = own.objects[match.position]
    search = EditSearch(subject.target, own, [Baseline(x) for x in others if x is not unit], [])
    search.change(
        match.position, match.changes if match.is_by_shape else subject.as_written(found, changes)
    )
    return search


def texts(*args, **more):
    return proved(*args, **more).edited


def refusal(code, action, *args, **more):
    with pytest.raises(Refused) as raised:
        action(*args, **more)
    assert raised.value.code == code, raised.value
    return raised.value
