"""Defines the one error type that the command line turns into a message."""


class WorkspaceError(Exception):
    """Something that a user can put right. The message is one line: cause, then way out."""
