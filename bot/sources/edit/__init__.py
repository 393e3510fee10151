"""Find the line that sets a pool's field by trying edits, and keep the one that is proved."""

from bot.sources.edit.search import Proved, edit_unit, matches

__all__ = ["Proved", "edit_unit", "matches"]
