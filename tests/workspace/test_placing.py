"""A patch lands where it was written, or not at all."""

import re

import pytest

from coreml_workspace.git.merging import Conflict, DoesNotApply
from coreml_workspace.series import patchfile, stack
from sandbox import write

LOSSES = "coremltools/losses.py"


def converter(name, reduction="inputs[2].val"):
    """Shaped as the torch frontend's are: three lines either side of `reduction` are the same."""
    return f"""\
@register_torch_op
def {name}(context, node):
    inputs = _get_inputs(context, node, expected=3)
    x = inputs[0]
    y = inputs[1]
    reduction = {reduction}

    diff = mb.sub(x=x, y=y)

    context.add(mb.{name}(x=diff, reduction=reduction, name=node.name))


"""


def losses(moved=0, mse="inputs[2].val", l1="inputs[2].val"):
    """With `moved=1`, mse_loss stands at the very lines where l1_loss stood."""
    above = "# padding\n" * (converter("").count("\n") * moved)
    return {LOSSES: above + converter("mse_loss", mse) + converter("l1_loss", l1)}


def reductions(text):
    return dict(re.findall(r"def (\w+)\(.*?reduction = (\S+)", text, re.DOTALL))


ONLY_L1 = {"mse_loss": "inputs[2].val", "l1_loss": "FIXED"}
FORMS = {
    "git": lambda diff: diff,
    "unknown blob": lambda diff: re.sub(r"index \w+", "index abcdef1", diff),
    "no blob": lambda diff: re.sub(r"index .*\n", "", diff),
}


def without_headings(diff):
    return re.sub(r"(@@ .* @@).*", r"\1", diff)


def diff_for(sandbox, files, *options):
    sandbox.edit(files)
    diff = sandbox.git("diff", *options)
    sandbox.git("checkout", ".")
    return diff


@pytest.fixture
def twins(make_sandbox):
    return make_sandbox(losses())


def applied(sandbox, diff, onto="HEAD"):
    write(sandbox.root, {"7.diff": diff})
    made = patchfile.apply_file(sandbox.workspace, sandbox.root / "7.diff", onto)
    return sandbox.git("show", f"{made[-1].id}:{LOSSES}")


def test_a_diff_of_the_pin_passes_over_the_twin_that_the_series_has_moved_under_it(twins):
    diff, bare = (diff_for(twins, losses(l1="FIXED"), context) for context in ("-U3", "-U0"))
    twins.commit("Move", losses(moved=1))
    twins.run("save")
    for name, form in FORMS.items():
        for text in (diff, bare):
            assert reductions(applied(twins, form(text))) == ONLY_L1, name
    twins.run("import", "7.diff")
    assert reductions(twins.sources()["losses.py"].decode()) == ONLY_L1


@pytest.mark.parametrize("form", ["unknown blob", "no blob"])
def test_with_no_clue_the_candidates_are_named(twins, form):
    diff = without_headings(FORMS[form](diff_for(twins, losses(l1="FIXED"))))
    twins.commit("Move", losses(moved=1))
    twins.run("save")
    write(twins.root, {"7.diff": diff})
    message = twins.refused("import", "7.diff")
    assert "fits in several places: line 15 in mse_loss, line 27 in l1_loss" in message
    numbered = FORMS["no blob"](diff).replace("@@ -15,7 +15,7", "@@ -27,7 +27,7")
    assert reductions(applied(twins, numbered)) == ONLY_L1


def test_a_changed_function_is_a_conflict_and_its_twin_is_left_alone(twins):
    diff = diff_for(twins, losses(l1="FIXED"))
    twins.commit("Another fix", losses(l1="OTHER"))
    for form in FORMS.values():
        with pytest.raises(Conflict, match=f"conflicts in {LOSSES} .it edits l1_loss"):
            applied(twins, form(diff))
    with pytest.raises(DoesNotApply, match="several places"):
        applied(twins, without_headings(FORMS["unknown blob"](diff)))


def test_a_merge_does_not_slip_into_a_copy_of_the_old_text(twins):
    diff = diff_for(twins, losses(l1="FIXED"))
    rewritten = "@register_torch_op\ndef l1_loss(context, node):\n    _loss(context, node)\n\n\n"
    copy = converter("l1_loss").replace("def l1_loss", "def huber_loss")
    twins.commit("Split", {LOSSES: converter("mse_loss") + rewritten + copy})
    with pytest.raises(Conflict, match="would put its change into huber_loss"):
        applied(twins, diff)


def test_a_patch_for_a_function_that_the_pin_lacks_is_refused(twins):
    twins.commit("Newer main", {LOSSES: converter("huber_loss")})
    diff = FORMS["unknown blob"](diff_for(twins, {LOSSES: converter("huber_loss", "FIXED")}))
    with pytest.raises(DoesNotApply, match="is for huber_loss, but matches only line 3 in mse"):
        applied(twins, diff, "pin")


def test_a_patch_made_on_a_newer_main_is_merged_onto_the_pin(twins):
    def newer(files):
        return {LOSSES: files[LOSSES].replace("expected=3", "expected=[3, 4]")}

    twins.commit("Newer main", newer(losses(moved=1)))
    diff = diff_for(twins, newer(losses(moved=1, l1="FIXED")))
    for form in FORMS.values():
        assert applied(twins, form(diff), "pin") == losses(l1="FIXED")[LOSSES]


def test_already_merged_is_told_from_a_conflict(twins):
    twins.commit("First try", {**losses(l1="TRY"), "coremltools/new.py": "", "setup.py": None})
    twins.commit("After review", losses(l1="FIXED"))
    diff, mails = twins.git("diff", "pin"), twins.git("format-patch", "--stdout", "pin")
    twins.commit("Upstream goes on", losses(moved=1, l1="FIXED"))
    for form in FORMS.values():
        for text in (diff, mails):
            with pytest.raises(patchfile.AlreadyMerged, match=r"7\.diff is already merged"):
                applied(twins, form(text))


def test_an_insertion_without_context_keeps_its_place(twins):
    wanted = losses(l1="inputs[2].val\n    inserted()")
    diff = diff_for(twins, wanted, "-U0")
    assert applied(twins, FORMS["no blob"](diff)) == wanted[LOSSES]
    twins.commit("Move", losses(moved=1))
    assert applied(twins, diff).endswith(wanted[LOSSES])
    with pytest.raises(DoesNotApply, match="several places"):
        applied(twins, FORMS["unknown blob"](diff))


def test_taking_a_line_out_of_the_series_moves_no_hunk_to_a_twin(make_sandbox, fresh_clone):
    twins = make_sandbox(losses(moved=1))
    twins.commit("Move", losses())
    twins.commit("Fix l1", losses(l1="FIXED"))
    twins.run("save")
    write(twins.root, {"patches/series": "fix-l1.patch\n"})
    twins.run("build")
    for sandbox in (twins, fresh_clone(twins)):
        assert reductions(sandbox.sources()["losses.py"].decode()) == ONLY_L1


def test_a_patch_that_only_this_clone_can_merge_is_rewritten_by_save(twins, fresh_clone):
    def checked(files):
        return {LOSSES: files[LOSSES].replace("inputs[0]", "check(inputs[0])")}

    twins.commit("Check", checked(losses()))
    twins.commit("Fix l1", checked(losses(l1="FIXED")))
    twins.run("save")
    write(twins.root, {"patches/series": "fix-l1.patch\n"})
    assert "fix-l1.patch was made for another tree, and is merged: run `save`" in twins.run("build")
    assert "updated patches/fix-l1.patch" in twins.run("save")
    assert fresh_clone(twins).sources()["losses.py"].decode() == losses(l1="FIXED")[LOSSES]


def test_a_stored_patch_opens_although_its_heading_has_an_old_name(twins, fresh_clone):
    twins.commit("Add", {"coremltools/helper.py": converter("new_name")})
    twins.commit("Fix", {"coremltools/helper.py": converter("new_name", "FIXED")})
    twins.run("save")
    path = twins.workspace.patches / "fix.patch"
    stale = FORMS["unknown blob"](path.read_text()).replace("@@ def new_name", "@@ def old_name")
    path.write_text(stale)
    assert fresh_clone(twins).sources() == twins.sources()


def test_a_patch_alone_does_not_fall_on_a_twin_when_its_dependency_is_missing(twins):
    twins.commit("Add huber", {LOSSES: converter("huber_loss") + losses()[LOSSES]})
    twins.commit("Fix huber", {LOSSES: converter("huber_loss", "FIXED") + losses()[LOSSES]})
    twins.commit("Fix l1", {LOSSES: converter("huber_loss", "FIXED") + losses(l1="FIXED")[LOSSES]})
    built = stack.load(twins.workspace)
    with pytest.raises(Conflict, match="fix-huber, with only its Depends-On, conflicts"):
        built.replay(built.patches[1:2])
    assert (
        reductions(twins.git("show", f"{built.replay(built.patches[2:])[0]}:{LOSSES}")) == ONLY_L1
    )
