"""Make tokens, and record their hashes. Their files are drafted first, in case the disk is full."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from bot.config_file.secret import secret_in_file
from bot.install import config_edit
from bot.install.config_edit import Settings
from bot.install.files import draft_of, writing
from bot.model.errors import InputError
from bot.server.config import BillConfig, ClusterConfig, Config, read_config
from bot.server.tokens import new_token, token_hash
from renderers.yaml_splice import Data


class NewTokens:
    """A token for each name. If one is refused, none is made."""

    def __init__(
        self,
        kind: str,
        names: Sequence[str],
        options: Mapping[str, Data],
        file: Path | None = None,
        folder: Path | None = None,
    ) -> None:
        _check_destination(names, file, folder)
        self.texts = {name: new_token(kind) for name in names}
        self._kind, self._folder, self._bill = kind, folder, options.get("bill")
        self._another = f"Give another with {'--token-dir' if folder else '--token-file'}."
        self._entries: dict[str, dict[str, Data]] = {
            name: {"token_sha256": token_hash(text), **options} for name, text in self.texts.items()
        }
        config_edit.check_values(self._settings(rotate=False))  # so no name is a path
        self._files = dict.fromkeys(names, file) if file else {}
        if folder:
            self._files = {name: folder / f"{name}.token" for name in names}

    def record(self, config_file: Path, *, rotate: bool) -> None:
        with config_edit.locked(config_file):
            config = read_config(config_file) if config_file.exists() else Config()
            for name in self.texts:
                self._check_file(name, self._replaced_hash(name, config, rotate))
            with self._written():
                config_edit.save(config_file, self._settings(rotate=rotate))

    def snippet(self) -> str:
        """Write the tokens, and return the lines for a configuration that is kept elsewhere."""
        for name in self.texts:
            self._check_file(name, None)
        with self._written():
            return config_edit.spliced("", {(f"{self._kind}s",): dict(self._entries)})

    def _settings(self, *, rotate: bool) -> Settings:
        """Return the values to write.

        A new entry is one splice; a rotated one keeps its other keys.
        """
        section, entries = f"{self._kind}s", self._entries.items()
        if not rotate:
            return {(section, name): entry for name, entry in entries}
        return {
            (section, name, key): value for name, entry in entries for key, value in entry.items()
        }

    @contextmanager
    def _written(self) -> Iterator[None]:
        """Draft every token's file, and put them in place once the block has succeeded."""
        if self._folder:
            with writing(self._folder, self._another):
                self._folder.mkdir(mode=0o700, exist_ok=True)
        with ExitStack() as stack:
            drafts = {}
            for name, file in self._files.items():
                path, content = file.resolve(), f"{self.texts[name]}\n".encode()
                with writing(path, self._another):
                    drafts[path] = stack.enter_context(draft_of(path, content))
            yield
            for path, draft in drafts.items():
                with writing(path, self._another):
                    draft.replace(path)

    def _replaced_hash(self, name: str, config: Config, rotate: bool) -> str | None:
        holders: Mapping[str, ClusterConfig | BillConfig] = (
            config.clusters if self._kind == "cluster" else config.bills
        )
        holder, who = holders.get(name), f"{self._kind} {name}"
        if holder and not rotate:
            raise InputError(f"The {who} has a token. To replace it, add --rotate.")
        if rotate and not holder:
            raise InputError(f"There is no {who} to rotate. Check the name, or leave out --rotate.")
        if self._bill and self._bill not in config.bills:
            raise InputError(
                f"There is no bill {self._bill}. Run `nodeopt token bill {self._bill}` first."
            )
        return holder.token_sha256 if holder else None

    def _check_file(self, name: str, replaced: str | None) -> None:
        """Refuse to overwrite any file but that of the token that is being rotated."""
        file = self._files.get(name)
        if file is None or not os.path.lexists(file):
            return
        stored = ""
        if file.is_file():
            with suppress(InputError):  # then it holds something else
                stored = secret_in_file(file, "the token")
        if token_hash(stored) != replaced:
            raise InputError(f"{file} exists, and is not overwritten. {self._another}")


def _check_destination(names: Sequence[str], file: Path | None, folder: Path | None) -> None:
    if file and folder:
        raise InputError("Give either --token-file or --token-dir.")
    if len(names) > 1 and not folder:
        raise InputError("Several clusters need a file each. Give --token-dir DIR.")
    # On macOS, names that differ only in case would share a file.
    [(name, times)] = Counter(name.lower() for name in names).most_common(1)
    if times > 1:
        raise InputError(f"The cluster {name} is named twice. Name each once.")
