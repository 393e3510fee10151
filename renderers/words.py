from bot.model.text import count, money

__all__ = ["count", "money"]
