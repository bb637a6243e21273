"""The error that a user can act on."""


class ConformanceError(Exception):
    """One line that names the cause and the way out."""


def one_line(error: BaseException, limit: int = 300) -> str:
    """Another program's exception, without the pages of advice that may follow its first line."""
    first = next((line.strip() for line in str(error).splitlines() if line.strip()), "")
    text = f"{type(error).__name__}: {first}" if first else type(error).__name__
    return text if len(text) <= limit else text[: limit - 3] + "..."
