"""Errors that a user can act on."""

UNTRUSTED_STATUS = 3  # the exit status when everything was written, but the result is in doubt


class SbiError(Exception):
    """A problem with the user's input or run. Its message names the cause and the fix."""
