import pytest
from msgspec.structs import replace

from bot.github.checks import DesiredCheck, find_check_run, pull_of_checks, write_check_run
from bot.github.errors import GitHubError
from bot.model.edits import Annotation
from tests.support.fake_github.items import CheckRun

NOTE = Annotation("k8s/pools.yaml", 2, 3, "notice", "Sizes", "Allows more")
CHECK = DesiredCheck("review", "success", "Fine", "Because", pull=12, annotations=(NOTE,))


@pytest.fixture
def head(infra):
    return infra.branches["main"]


@pytest.mark.parametrize("conclusion", ["success", "neutral", "failure", "skipped"])
async def test_a_run_is_finished_annotated_and_has_a_button(infra, repository, head, conclusion):
    await write_check_run(repository, head, replace(CHECK, conclusion=conclusion))
    (run,) = infra.check_runs
    assert (run.status, run.conclusion) == ("completed", conclusion)
    assert [(each["start_line"], each["end_line"]) for each in run.annotations] == [(2, 3)]
    assert [(each["label"], each["identifier"]) for each in run.actions] == [("Recheck", "recheck")]


async def test_a_new_result_is_a_new_run_and_the_one_found(infra, repository, head):
    changed = replace(CHECK, annotations=(replace(NOTE, message="Other"),))
    for check in [CHECK, changed, replace(CHECK, name="config")]:
        await write_check_run(repository, head, check)
    found = await find_check_run(repository, head, "review")
    assert found.shows(changed)
    assert not found.shows(CHECK)
    assert [len(run.annotations) for run in infra.check_runs] == [1, 1, 1]


async def test_other_apps_runs_count_for_nothing(github, infra, repository, head):
    github.max_page_size = 1
    theirs = [CheckRun("review", head, app, external_id="5:abc") for app in "xyz"]
    infra.check_runs.append(theirs.pop())
    assert await find_check_run(repository, head, "review") is None
    assert await pull_of_checks(repository, head) is None

    await write_check_run(repository, head, CHECK)
    infra.check_runs += [*theirs, CheckRun("unnumbered", head, github.slug, external_id="123")]
    assert (await find_check_run(repository, head, "review")).shows(CHECK)
    assert await pull_of_checks(repository, head) == 12


async def test_too_much_is_cut_to_the_limits_and_failures_are_kept(infra, repository, head):
    long = "é" * 70_000
    grave = Annotation("a", 0, 0, "failure", long, long)
    check = replace(CHECK, summary=long, annotations=(*[NOTE] * 60, grave))
    await write_check_run(repository, head, check)
    (run,) = infra.check_runs
    assert len(run.annotations) == 50
    assert run.annotations[0]["message"].endswith("é…")
    assert (await find_check_run(repository, head, "review")).shows(check)


async def test_a_run_whose_answer_was_lost_is_found(github, repository, head):
    github.fail("checks/create", after_effect=True)
    with pytest.raises(GitHubError) as caught:
        await write_check_run(repository, head, CHECK)
    assert caught.value.transient
    assert (await find_check_run(repository, head, "review")).shows(CHECK)
