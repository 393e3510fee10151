class InputError(Exception):
    """Bad input. The message names the file, the place and the cure, and is shown as it is."""
