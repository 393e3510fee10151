"""Starting, stopping and the daily job."""

import os
import socket
import sqlite3
from contextlib import closing

import pytest
from dbos import DBOSClient, DBOSPortableJSONSerializer

from bot.cli.inputs import read_inputs
from bot.model import wire
from bot.model.history import History
from bot.model.report import ClusterReport
from tests.support.command import nodeopt, refusal
from tests.support.install import mode
from tests.support.objects import node, pod, report
from tests.support.server import Server, holder, taken

EMPTY = ClusterReport(kinds=("Node",))
SHOP = {"clusters": {"shop": holder("shop")}}


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request):
    """The environment that selects it."""
    if request.param == "sqlite":
        return {}
    return {"NODEOPT_DATABASE_URL": request.getfixturevalue("postgres").new_database()}


def run_the_daily_job(server):
    url = server.env.get("NODEOPT_DATABASE_URL", f"sqlite:///{server.folder}/data/jobs.db")
    client = DBOSClient(system_database_url=url, serializer=DBOSPortableJSONSerializer())
    try:
        assert client.get_schedule("daily")["schedule"] == "17 3 * * *"
        client.trigger_schedule("daily").get_result(polling_interval_sec=0.05)
    finally:
        client.destroy()


def test_an_acknowledged_report_survives_a_kill_and_is_reviewed_daily(tmp_path, database):
    with Server(tmp_path, SHOP | {"reviews": {"after_push_seconds": 3600}}, env=database) as server:
        for hours_ago in range(9 * 24, -1, -24):
            assert server.push_report("shop", taken(EMPTY, hours_ago))[0] == 201
        server.kill()

    with Server(tmp_path, SHOP, env=database) as server:
        assert server.status_when("shop", lambda s: s["review"])["stored"]["reports"] == 10

        status = server.reviewed_after("shop", lambda: run_the_daily_job(server))

        assert status["failure"] is None
        assert status["stored"]["reports"] == 8  # the two oldest were pruned


def test_the_databases_are_private_in_a_folder_that_is_not(tmp_path):
    def modes():
        return {file.name: mode(file) for file in (tmp_path / "data").glob("*.db*")}

    names = [f"{name}.db{side}" for name in ("nodeopt", "jobs") for side in ("", "-wal", "-shm")]
    (tmp_path / "data").mkdir(0o755)
    for _ in ("new", "as an earlier release left them"):
        with Server(tmp_path, SHOP) as server:
            server.push_report("shop", taken(EMPTY))
            assert modes() == dict.fromkeys(names, 0o600)
            server.kill()
        for name in names:
            (tmp_path / "data" / name).chmod(0o644)


def test_a_cluster_that_fails_says_so_and_holds_up_no_other(tmp_path):
    config = {"clusters": {name: holder(name) for name in ("broken", "shop")}}
    with Server(tmp_path, config) as server:
        for name in config["clusters"]:
            server.reviewed_after(name, lambda name=name: server.push_report(name, taken(EMPTY)))
        with closing(sqlite3.connect(tmp_path / "data/nodeopt.db")) as database, database:
            database.execute("UPDATE reports SET body = x'00' WHERE cluster = 'broken'")

        shop = server.reviewed_after("shop", lambda: run_the_daily_job(server))
        broken = server.status_when("broken", lambda s: s["failure"])

    assert shop["failure"] is None
    assert "The stored report is not a valid" in broken["failure"]
    assert broken["review"]["cluster"] == "broken"  # the earlier one


@pytest.mark.parametrize(
    ("github", "env", "message"),
    [
        ({}, {}, "Set github.private_key_file to a file that holds it, or set NODEOPT_GITHUB_"),
        ({"private_key_file": "absent.pem"}, {}, "absent.pem: No such file"),
        ({}, {"NODEOPT_GITHUB_PRIVATE_KEY": "hunter2"}, "is not an RSA private key"),
    ],
)
def test_it_does_not_start_without_the_apps_key(tmp_path, github, env, message):
    app = {"app_id": 1, "api_url": "http://127.0.0.1:1", **github}

    arguments = Server(tmp_path, SHOP | {"github": app}).arguments()
    said = refusal(nodeopt(*arguments, env=os.environ | env))

    assert message in said
    assert "hunter2" not in said
    assert not (tmp_path / "data").exists()


def test_a_port_in_use_gets_one_message(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as other:
        said = refusal(nodeopt(*Server(tmp_path, SHOP).arguments(other.getsockname()[1])))

    assert "Change --host or --port" in said


async def test_the_server_and_the_command_line_keep_the_same_history(routes, tmp_path):
    reports = [taken(report(node(), pod(cpu=str(hours))), hours) for hours in (2, 0, 30, 1)]
    answers = [await routes.push("shop", wire.encode(each)) for each in reports * 2]
    assert [each.status for each in answers] == [201] * 4 + [200] * 4
    stored = await routes.store.history("shop")
    (tmp_path / "reports").mkdir()
    for index, each in enumerate(reports):
        (tmp_path / f"reports/{index}.json.gz").write_bytes(wire.encode(each))

    history = read_inputs([tmp_path / "reports"]).history

    assert len(history.loads) == 4
    assert wire.decode(stored, History, "it") == history
