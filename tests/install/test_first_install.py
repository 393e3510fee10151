"""docs/install.md from `setup` to `doctor`, with `setup` and the server as processes."""

import base64
import json
import re
import subprocess

from yarl import URL

from bot.model import wire
from tests.support.command import NODEOPT
from tests.support.install import Form
from tests.support.server import Server, taken
from tests.support.shop import BILL, shop_report


class InstalledServer(Server):
    def arguments(self, port=0):
        places = ["--config", self.folder / "server.yml"]
        return ["serve", *places, "--data-dir", self.folder / "nodeopt-data", "--port", "0"]


def set_up_from_another_machine(github):
    words = ["setup", "--org=example-org", "--url=https://nodeopt.example.com", "--no-browser"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    command = [*NODEOPT, *words, "--github-url", github.site_url]
    with subprocess.Popen(command, text=True, **pipes) as setup:
        try:
            address = next(line for line in setup.stderr if "data:" in line)
            back = Form(base64.b64decode(address.partition(",")[2]).decode()).submit()
            print("what?", URL(back).update_query(state="x"), back, sep="\n", file=setup.stdin)
            setup.stdin.flush()
            assert setup.wait(60) == 0  # with stdin still open, as a terminal's is
            complaints = setup.stderr.read()
            assert re.search("That has no code.*\nThis address is not from", complaints)
        finally:
            setup.kill()


def test_from_nothing_to_a_server_that_lacks_only_a_days_reports(run, github, here):
    infra = github.create_repository("example-org/infra", {"README.md": "Ours"})
    # A review would double this test's cost, and tests/test_end_to_end.py has several.
    (here / "server.yml").write_text("reviews: {after_push_seconds: 3600}")

    set_up_from_another_machine(github)
    assert "has no cluster" in run("doctor").stdout
    run("token", "bill", "main", "--token-file=main.token")
    bound = ["--bill=main", "--repository=example-org/infra"]
    run("token", "cluster", "shop", *bound, "--token-file=shop.token")

    with InstalledServer(here, {}) as server:
        run("bill", "push", BILL, "--server", server.url, "--token-file=main.token")
        (here / "report.gz").write_bytes(wire.encode(taken(shop_report())))
        push = ["--cluster=report.gz", "--server", server.url, "--token-file=shop.token"]
        assert run("report", "push", *push).returncode == 0
        delivery = github.delivery(infra.open_issue("Hello", "").comment("Thanks"))
        assert delivery.send(server.url + URL(github.hook["url"]).path)[0] == 200

        result = run("doctor", "--format=json")

    checks = json.loads(result.stdout)["checks"]
    # The example's bill is of a fixed month, and a machine may lack helm.
    unwell = [x for x in checks if x["status"] != "ok" and x["check"] not in ("bill", "tool")]
    assert result.returncode == 0
    assert [(x["check"], x["status"]) for x in unwell] == [
        ("cluster", "warning"),
        ("review", "skipped"),
    ]
    assert "0 of the 24 hours" in unwell[0]["message"]
