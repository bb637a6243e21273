"""The one error type that the command line turns into a message."""


class WorkspaceError(Exception):
    """Something that a person can put right. The message is one line: cause, then way out."""
