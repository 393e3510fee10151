"""Make a token, and record its hash. Its file is drafted first, in case the disk is full."""

import os
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from pathlib import Path

from bot.config_file.secret import secret_in_file
from bot.install import config_edit
from bot.install.config_edit import Settings
from bot.install.files import draft_of, writing
from bot.model.errors import InputError
from bot.server.config import BillConfig, ClusterConfig, Config, read_config
from bot.server.tokens import new_token, token_hash
from renderers.yaml_splice import Data

_ANOTHER = "Give another with --token-file."


class NewToken:
    def __init__(self, kind: str, name: str, options: Mapping[str, Data], file: Path | None):
        self.text = new_token(kind)
        self._kind, self._name, self._file = kind, name, file
        values = {"token_sha256": token_hash(self.text), **options}
        self._settings: Settings = {(f"{kind}s", name, key): x for key, x in values.items()}
        self._bill = options.get("bill")
        config_edit.check_values(self._settings)

    def record(self, config_file: Path, *, rotate: bool) -> None:
        with config_edit.locked(config_file):
            config = read_config(config_file) if config_file.exists() else Config()
            replaced = self._replaced_hash(config, rotate)
            self._check_file(replaced)
            file = self._file and self._file.resolve()
            with (
                writing(file or config_file, _ANOTHER),
                draft_of(file, f"{self.text}\n".encode()) if file else nullcontext() as draft,
            ):
                config_edit.save(config_file, self._settings)
                if file and draft:
                    draft.replace(file)

    def snippet(self) -> str:
        """For a configuration that is kept elsewhere."""
        self._check_file(None)
        if file := self._file:
            with writing(file, _ANOTHER), draft_of(file, f"{self.text}\n".encode()) as draft:
                draft.replace(file)
        return config_edit.spliced("", self._settings)

    def _replaced_hash(self, config: Config, rotate: bool) -> str | None:
        holders: Mapping[str, ClusterConfig | BillConfig] = (
            config.clusters if self._kind == "cluster" else config.bills
        )
        holder, who = holders.get(self._name), f"{self._kind} {self._name}"
        if holder and not rotate:
            raise InputError(f"The {who} has a token. To replace it, add --rotate.")
        if rotate and not holder:
            raise InputError(f"There is no {who} to rotate. Check the name, or leave out --rotate.")
        if self._bill and self._bill not in config.bills:
            raise InputError(
                f"There is no bill {self._bill}. Run `nodeopt token bill {self._bill}` first."
            )
        return holder.token_sha256 if holder else None

    def _check_file(self, replaced: str | None) -> None:
        """Only the token that is being rotated may be overwritten."""
        file = self._file
        if file is None or not os.path.lexists(file):
            return
        held = ""
        if file.is_file():
            with suppress(InputError):  # then it holds something else
                held = secret_in_file(file, "the token")
        if token_hash(held) != replaced:
            raise InputError(f"{file} exists, and is not overwritten. {_ANOTHER}")
