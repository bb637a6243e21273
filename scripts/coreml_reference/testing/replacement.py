"""Report whether one change that the plugin makes to upstream's code took effect."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Replacement:
    """If one that `guards_verdict` did not take effect, a pass may mean less than it says."""

    name: str
    took_effect: bool
    guards_verdict: bool
