"""Replicas that are started again whenever they end, as pods are."""

import threading
from contextlib import suppress

from tests.support.server import Server, eventually

# Two names for loopback, so that GitHub can tell which replica is calling.
_HOSTS = ("127.0.0.1", "localhost")


class Replicas:
    def __init__(self, folder, config, github, database):
        self.by_host = {}
        self.logs = []  # of each process that has ended
        self._github = github
        self._listening = set()
        self._is_over = False
        for index, host in enumerate(_HOSTS):
            (home := folder / f"replica-{index}").mkdir()
            env = {"NODEOPT_DATABASE_URL": database, "TMPDIR": str(home)}
            server = self.by_host[host] = Server(home, config, github=github, env=env)
            server.config["github"]["api_url"] = github.api_url.replace(_HOSTS[0], host)
        self._keepers = [
            threading.Thread(target=self._keep, args=[server]) for server in self.by_host.values()
        ]

    def __enter__(self):
        for keeper in self._keepers:
            keeper.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        self._is_over = True
        for keeper, server in zip(self._keepers, self.by_host.values(), strict=True):
            while keeper.is_alive():
                with suppress(AttributeError):  # before its first process
                    server.kill()
                keeper.join(0.05)

    def roll_out(self, **reviews):
        for server in self.by_host.values():
            eventually(lambda: len(self.up) == len(_HOSTS))
            server.config["reviews"] = server.config["reviews"] | reviews
            ended = len(self.logs)
            server.process.terminate()
            eventually(lambda ended=ended: len(self.logs) > ended)

    @property
    def up(self):
        servers = self.by_host.values()
        return [
            server
            for server in servers
            if server in self._listening and server.process.poll() is None
        ]

    def _keep(self, server):
        while not self._is_over:
            with suppress(AssertionError):  # it was killed as it started
                server.__enter__()
                self._listening.add(server)
                self._route_webhooks()
                server.process.wait()
            self._listening.discard(server)
            self._route_webhooks()
            self.logs.append(server.log)

    def _route_webhooks(self):
        urls = [f"{server.url}/webhooks/github" for server in self.up]
        self._github.webhook_url = urls[0] if urls else None
