"""What to tell the user about a file that cannot be read."""

from bot.model.errors import InputError

DOWNLOAD_AGAIN = "Download it again."


def unreadable(path: object, error: OSError) -> InputError:
    return InputError(f"{path} cannot be read ({error.strerror}). Check the path and its access.")
