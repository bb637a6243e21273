"""Tells how far each patch is on its way upstream, and so what to send next."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

from coreml_workspace.git.commits import CommitData
from coreml_workspace.series.patch import Patch


class Stage(Enum):
    PENDING = "pending"
    SUBMITTED = "submitted"
    MERGED = "merged"
    LOCAL = "local"
    OTHER = "other"
    """Free text, which is shown as it is."""


@dataclass(frozen=True)
class UpstreamStatus:
    stage: Stage
    text: str
    url: str | None

    def number_in(self, repository: str) -> int | None:
        """Return the number of the patch's pull request, unless it is in another repository."""
        found = re.search(r"/([^/]+/[^/]+)/pull/(\d+)", self.url or "")
        if not found or self.stage not in (Stage.SUBMITTED, Stage.MERGED):
            return None
        is_local_mirror = ":" not in repository.removeprefix("file://")
        return int(found[2]) if is_local_mirror or found[1].lower() in repository.lower() else None


def status_of(patch: CommitData) -> UpstreamStatus:
    """The last `Upstream-Status` counts. A patch with none is pending."""
    text = ["Pending", *patch.trailers["Upstream-Status"]][-1]
    word = re.split(r"\W", text, maxsplit=1)[0].lower()
    stage = next((stage for stage in Stage if stage.value == word), Stage.OTHER)
    url = re.search(r"\w+://[^\s\])>,]+", text)
    return UpstreamStatus(stage, text, url[0] if url else None)


def describe(patch: Patch, series: Sequence[Patch]) -> str:
    """Return the patch's status and, after a colon, what is left to do."""
    status = status_of(patch)
    if status.stage is Stage.MERGED:
        return f"{status.text}: `bump` to a pin that has it"
    if status.stage is not Stage.PENDING:
        return status.text
    stages = {other.slug: status_of(other).stage for other in series}
    remarks = {Stage.MERGED: " (merged: `bump`)", Stage.LOCAL: " (local)", None: " (no such patch)"}
    awaited = [slug + remarks.get(stages.get(slug), "") for slug in patch.trailers["Depends-On"]]
    return f"{status.text}: " + (f"waits for {', '.join(awaited)}" if awaited else "sendable now")


def sendable(series: Sequence[Patch]) -> dict[str, int]:
    """Return each patch that can go now with how many wait for it, the most awaited first."""
    needs: dict[str, set[str]] = {}
    for patch in series:
        direct = patch.trailers["Depends-On"]
        needs[patch.slug] = set(direct).union(*(needs.get(slug, ()) for slug in direct))
    pending = [patch.slug for patch in series if status_of(patch).stage is Stage.PENDING]
    waiting = {
        slug: sum(slug in needs[other] for other in pending) for slug in pending if not needs[slug]
    }
    return dict(sorted(waiting.items(), key=lambda item: -item[1]))
