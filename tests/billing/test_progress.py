import io
import sys
from threading import Event

from bot.billing.progress import on_terminal


class Terminal(io.StringIO):
    def __init__(self):
        super().__init__()
        self.shows_a_step = Event()

    def isatty(self):
        return True

    def write(self, text):
        written = super().write(text)
        if "[red]b.csv" in text:
            self.shows_a_step.set()
        return written


def test_a_long_read_shows_its_step_as_plain_text(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    with on_terminal(quiet_seconds=0) as progress:
        progress("Reading [red]b.csv\a")
        assert terminal.shows_a_step.wait(timeout=60)
    assert "\a" not in terminal.getvalue()


def test_a_short_read_shows_nothing(monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    with on_terminal(quiet_seconds=3600) as progress:
        progress("Reading b.csv")
    assert terminal.getvalue() == ""


def test_a_pipe_gets_nothing(capsys):
    with on_terminal(quiet_seconds=0) as progress:
        progress("Reading b.csv")
    assert capsys.readouterr() == ("", "")
