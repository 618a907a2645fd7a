"""Errors that a user can act on."""


class SbiError(Exception):
    """A problem with the user's input or run. Its message names the cause and the fix."""
