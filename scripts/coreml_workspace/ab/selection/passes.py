"""Cases for the changed graph passes: edits of the programs that their tests build."""

from collections.abc import Mapping

from coreml_conformance import PassCase
from coreml_workspace.ab.execution.runner import Runner, gather
from coreml_workspace.ab.results.cases import ListedCase
from coreml_workspace.ab.selection.chosen import Selection
from coreml_workspace.ab.selection.generated import Budget
from coreml_workspace.ab.selection.subject import Subject
from coreml_workspace.ab.worker.messages import ListPasses, ListRewrites
from coreml_workspace.output import some

# The programs that both trees' passes are applied to, and those of them that then run as cases.
SCREENED, CASES = Budget(1500, 3000), Budget(120, 300)
# So many of a pass's cases run even if the trees agree on them.
LEAST = 6
# --no-budget multiplies SCREENED by this, as pairs of edits have no practical end.
WITHOUT_BUDGET = 10


async def add_cases(runner: Runner, subject: Subject, selection: Selection, limited: bool) -> None:
    symbols = (symbol for symbol in selection.symbols if "/passes/" in symbol.path)
    changed = sorted({(symbol.path, symbol.name.partition(".")[0]) for symbol in symbols})
    if not changed:
        return
    found = (await runner.listing(subject.patched, ListPasses(changed=tuple(changed)))).starts
    if lacking := [name for name, starts in found.items() if not starts]:
        selection.notes.append(f"No generated case can judge {some(lacking)}.")
    passes = {name: starts for name, starts in found.items() if starts}
    screened, most = (
        min(each.for_a_symbol, each.for_all // max(len(passes), 1)) for each in (SCREENED, CASES)
    )
    if not limited:
        screened = most = WITHOUT_BUDGET * SCREENED.for_a_symbol

    async def of_pass(starts: tuple[PassCase, ...]) -> list[PassCase]:
        query, trees = ListRewrites(starts, screened), (subject.main, subject.patched)
        main, patched = await gather(*(runner.listing(tree, query) for tree in trees))
        return telling(main.rewrites, patched.rewrites, most)

    chosen = await gather(*map(of_pass, passes.values()))
    cases = (ListedCase.of_generated(case) for each in chosen for case in each)
    selection.add(f"edited programs for {some(list(passes))}", cases, None if passes else 0)


def telling(
    main: Mapping[PassCase, str], patched: Mapping[PassCase, str], most: int
) -> list[PassCase]:
    """Choose the programs that the two trees rewrite differently, since only those can regress.

    One that the patched pass declines is right whatever main does, so those come last.
    """
    shared = [case for case in patched if case in main]
    differing = [case for case in shared if main[case] != patched[case]]
    differing.sort(key=lambda case: not patched[case])
    agreed = [case for case in shared if patched[case] and main[case] == patched[case]]
    return [*differing, *agreed[:LEAST]][: max(most, LEAST)]
