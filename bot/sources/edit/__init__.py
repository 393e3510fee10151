"""Edit an object where it is defined, or say why not. Start at `editor`."""

from bot.sources.edit.editor import Editor

__all__ = ["Editor"]
