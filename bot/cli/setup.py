"""`nodeopt setup`: register the GitHub App."""

import os
import shlex
import sys
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bot.cli.options import SERVER_CONFIG, ServerConfigOption
from bot.model.errors import InputError
from bot.model.text import visible

if TYPE_CHECKING:
    from bot.install.handover import Handover


def setup(
    url: Annotated[
        str,
        typer.Option(
            "--url", metavar="URL", help="Where GitHub will reach the server. It need not run yet."
        ),
    ],
    org: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The organization that owns the repositories."),
    ] = None,
    personal: Annotated[
        bool, typer.Option("--personal", help="Your own account owns the repositories.")
    ] = False,
    name: Annotated[
        str | None,
        typer.Option(
            "--name", metavar="NAME", help="The App's name, unique on GitHub. Default: nodeopt-ORG."
        ),
    ] = None,
    github_url: Annotated[
        str, typer.Option(metavar="URL", help="For Enterprise Server or ghe.com.")
    ] = "https://github.com",
    config: ServerConfigOption = SERVER_CONFIG,
    credentials_dir: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="A new folder for the App's secrets. Default: github-app, beside --config.",
        ),
    ] = None,
    no_browser: Annotated[
        bool, typer.Option("--no-browser", help="Print the address, and open nothing.")
    ] = False,
    port: Annotated[
        int,
        typer.Option(
            metavar="N", min=0, max=65535, help="For the page on loopback. 0 takes a free one."
        ),
    ] = 0,
) -> None:
    """Register the GitHub App. Stores its secrets, and adds it to the server's configuration."""
    import asyncio

    from bot.install.application import application
    from bot.install.register import Registration

    if (org is not None) == personal:
        raise InputError(
            "The App can be installed only on the account that owns it. "
            "Give either --org NAME or --personal."
        )
    wanted = application(github_url, org, name, url)
    registration = Registration(
        wanted, config, credentials_dir or config.parent / "github-app", _say
    )
    invite = _open_browser if _has_browser() and not no_browser else _print_addresses
    done = asyncio.run(registration.run(port, invite))

    print(f"Registered the App {visible(done.app.slug)}, with the id {done.app.id}.")
    print(f"Its private key and webhook secret are in {done.folder}. Keep a copy.")
    print("\n".join(done.left_to_do) or f"It is added to {config}.")
    elsewhere = "" if config == SERVER_CONFIG else f" --config {shlex.quote(str(config))}"
    url, owner = visible(done.app.install_url), org or "OWNER"
    print(_NEXT.format(url=url, config=elsewhere, owner=owner), end="")
    if done.left_to_do:
        raise typer.Exit(1)


_NEXT = """
Install it on the repositories that define your pools:
  {url}

Then make the tokens:
  nodeopt token bill main --token-file main.token{config}
  nodeopt token cluster NAME --bill main --repository {owner}/REPO --token-file NAME.token{config}
"""

_ELSEWHERE = """\
Open this in a browser on this machine, or through `ssh -L {port}:127.0.0.1:{port}`:
  {url}

Or paste this into the address bar of a browser anywhere:
  {portable_url}

GitHub then sends the browser to 127.0.0.1. If that does not load, paste its address here."""


def _has_browser() -> bool:
    """Tell whether one can open. Without a display, Python would start a text browser here."""
    has_display = any(map(os.getenv, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
    return has_display or (sys.platform == "darwin" and not os.getenv("SSH_CONNECTION"))


def _open_browser(handover: "Handover") -> None:
    import webbrowser

    def open_or_explain() -> None:  # opening may not return until the browser ends
        if not webbrowser.open(str(handover.url)):
            _print_addresses(handover)

    _say(f"Opening {handover.url} in your browser. Waiting for GitHub.")
    threading.Thread(target=open_or_explain, daemon=True).start()


def _print_addresses(handover: "Handover") -> None:
    url = handover.url
    _say(_ELSEWHERE.format(url=url, port=url.port, portable_url=handover.portable_url))


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
