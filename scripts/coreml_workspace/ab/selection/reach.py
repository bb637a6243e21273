"""The tests of upstream's that execute the changed code."""

from collections.abc import Collection

from coreml_workspace.ab.code import footprints
from coreml_workspace.ab.results import ids
from coreml_workspace.ab.selection import budget
from coreml_workspace.ab.selection.changed_code import Piece
from coreml_workspace.ab.selection.chosen import Selection
from coreml_workspace.ab.selection.survey import Survey
from coreml_workspace.output import count, some

# A piece that more tests than this reach is not about any one of them.
FEW_TESTS = 30


async def add_reached(
    selection: Selection,
    survey: Survey,
    pieces: list[Piece],
    slices: Collection[str],
    excluded: Collection[str],
    limited: bool,
) -> None:
    """With `slices`, a change that is about one of them gets the sweeps that it reaches too."""
    await survey.extend_for(pieces)
    for piece in pieces if slices else ():
        tests = set(map(ids.function_of, budget.reaching(piece, survey.records)))
        if len(tests) <= FEW_TESTS and any(_lies_in(test, slices) for test in tests):
            await survey.add([ids.SWEEPS])

    records = {i: r for i, r in survey.records.items() if not _lies_in(i, excluded)}
    imports = footprints.union(*{id(r.imports): r.imports for r in records.values()}.values())
    hits = {id(piece): budget.reaching(piece, records) for piece in pieces}
    untraced = [
        piece
        for piece in pieces
        if not budget.reaching(piece, survey.records)
        if piece.at_import or footprints.overlap(imports, piece.on_main)
    ]
    traced = [piece for piece in pieces if hits[id(piece)]]
    share = budget.share(len(traced) + bool(untraced)) if limited else None
    samples = [
        (
            f"reach {piece.name}",
            budget.for_piece(piece, hits[id(piece)], survey.functions, records, share),
        )
        for piece in traced
    ]
    if untraced:
        why = f"may use {some([piece.name for piece in untraced])}, which no case can be traced to"
        samples.append(
            (why, budget.for_piece(untraced[0], list(records), survey.functions, records, share))
        )

    chosen = {case.id for _, sample in samples for case in sample.cases} | selection.cells.keys()
    counted: set[str] = set()
    for why, sample in samples:
        left_out = sum(
            case.id not in chosen
            for name in set(sample.functions) - counted
            for case in survey.functions[name]
        )
        counted.update(sample.functions)
        names = some([ids.short(name) for name in sample.functions])
        text = f"tests that {why}: {names}"
        if not sample.covers_every_value:
            text = f"a seeded sample of the {count(len(sample.functions), 'test')} that {why}"
        selection.add(text, sample.cases, left_out)
    selection.notes += _gaps(survey)


def describe_the_rest(selection: Selection, survey: Survey, pieces: list[Piece]) -> None:
    """When the user names tests: say what else the change reaches, but run no survey for that."""
    if not pieces:
        return
    if not survey.load_stored(pieces):
        selection.notes.append(
            f"This verdict is about the named tests alone. The change alters "
            f"{some(sorted({piece.name for piece in pieces}))}: with no names, `test` finds what "
            "else reaches that."
        )
        return
    ran = set(map(ids.function_of, selection.cells))
    others = dict.fromkeys(
        ids.short(name)
        for piece in pieces
        if (hits := budget.reaching(piece, survey.records))
        for name in budget.ranked_tests(piece, hits, survey.records)
        if name not in ran
    )
    rest = f"also reaches {some(list(others))}" if others else "reaches no other surveyed test"
    selection.notes.append(f"This verdict is about the named tests alone. The change {rest}.")


def _gaps(survey: Survey) -> list[str]:
    lacking: dict[str, set[str]] = {}
    for path, package in survey.needs.items():
        lacking.setdefault(package, set()).add(ids.short(path).rpartition("/")[2])
    for case_id, record in survey.records.items():
        if package := record.trial.first.needs:
            lacking.setdefault(package, set()).add(ids.short(ids.function_of(case_id)))
    return [
        *(f"Not surveyed: {error}." for error in sorted(set(survey.errors))),
        *(
            f"Not surveyed without {package} (`build --with {package}`): {some(sorted(tests))}."
            for package, tests in sorted(lacking.items())
        ),
    ]


def _lies_in(case_id: str, targets: Collection[str]) -> bool:
    return any(outer in targets for outer in ids.enclosing(case_id))
