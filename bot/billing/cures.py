"""What to tell the user about a bill that cannot be read."""

from bot.model.errors import InputError

DOWNLOAD_AGAIN = "Download it again."
GIVE_A_BILL = "Give a Cost and Usage Report or a FOCUS export: CSV, CSV.gz or Parquet."


def unreadable(path: object, error: OSError) -> InputError:
    return InputError(f"{path} cannot be read ({error.strerror}). Check the path and its access.")
