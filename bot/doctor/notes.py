"""Each check's findings. A check that raises has failed, and the next one runs."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from bot.github.errors import GitHubError
from bot.model.checkup import Diagnosis, Status
from bot.model.errors import InputError
from bot.store.store import StoreUnavailable


@dataclass(frozen=True)
class Checker:
    name: str
    subject: str | None
    found: list[Diagnosis]

    def ok(self, message: str) -> None:
        self.note("ok", message)

    def warn(self, message: str) -> None:
        self.note("warning", message)

    def fail(self, message: str) -> None:
        self.note("failed", message)

    def note(self, status: Status, message: str) -> None:
        self.found.append(Diagnosis(self.name, self.subject, status, message))


class Notes:
    def __init__(self) -> None:
        self.found: list[Diagnosis] = []

    @contextmanager
    def check(self, name: str, subject: str | None = None) -> Iterator[Checker]:
        check = Checker(name, subject, self.found)
        try:
            yield check
        except GitHubError as error:
            passing = " If it lasts, check the network and github.api_url."
            check.fail(f"{error}{passing if error.transient else ''}")
        except StoreUnavailable as error:
            check.fail(f"The database did not answer: {error}. Try again.")
        except InputError as error:
            check.fail(str(error))
        except OSError as error:
            check.fail(f"{error}. Run this where the server runs, and as its user.")
        except Exception as error:  # its text might hold a secret
            check.fail(f"The check met an unexpected {type(error).__name__}. Please report it.")

    def skip(self, name: str, subject: str | None, reason: str) -> None:
        Checker(name, subject, self.found).note("skipped", reason)
