from pathlib import Path

import pytest
from msgspec.structs import replace

from bot.github.errors import GitHubError
from bot.github.lifecycle import Reason
from bot.github.pull_requests import Action, SyncResult, sync_pull_request
from bot.model.edits import Checkout, Edit, FileChange, Proposal, RepositoryName
from tests.support.fake_github import Executable, Symlink
from tests.support.fake_github.repository import CheckRun

POOLS = "k8s/pools.yaml"
BRANCH = "nodeopt/shop/general"
OPENING = ["git/create-blob", "git/create-tree", "git/create-commit", "git/create-ref"]
OPENING += ["pulls/create", "checks/create"]
REFRESHING = [*OPENING[:3], "graphql", "pulls/update", "checks/create"]


def propose(infra, size="xlarge", *, path=POOLS, base="main", files=None, verified=True, **fields):
    """A proposal to allow one more size, from the base branch as it is now."""
    if files is None:
        before = infra.read(path, base)
        files = [FileChange(path, before, before.replace(b"[large", f"[large, {size}".encode()))]
    name = RepositoryName.from_url(infra.html_url)
    checkout = Checkout(Path(), name, base, "main", frozenset({"main", base}))
    proposal = Proposal(
        edit=Edit(checkout, tuple(files), verified, "found"),
        branch=BRANCH,
        title=f"Allow {size}",
        body=f"Saves money with {size}.\n\n- [ ] Watch the nodes",
        commit_message=f"Allow {size}\n\nIt is cheaper.",
        check_title="Every pod has a place",
        check_summary=f"Fitted on {size}.",
    )
    return replace(proposal, **fields)


@pytest.fixture
async def pull(github, infra, repository):
    """Our open pull request, with the log of requests cleared."""
    await sync_pull_request(repository, propose(infra))
    github.requests.clear()
    return infra.pull_requests[0]


def operations(github):
    return [write.operation for write in github.writes]


def left_alone(reason, pull=None):
    return SyncResult(Action.LEFT_ALONE, pull and pull.number, pull and pull.url, reason)


async def test_a_proposal_becomes_one_commit_a_pull_request_and_a_check(github, infra, repository):
    proposal = propose(infra)

    result = await sync_pull_request(repository, proposal)

    (pull,) = infra.pull_requests
    (check,) = pull.check_runs
    assert result == SyncResult(Action.OPENED, 1, "https://github.com/acme/infra/pull/1")
    assert (pull.title, pull.branch, pull.base) == ("Allow xlarge", BRANCH, "main")
    assert pull.body.startswith("<!-- nodeopt ")
    assert pull.body.endswith(f" -->\n\n{proposal.body}")
    assert pull.changed_lines == ["-sizes: [large]", "+sizes: [large, xlarge]"]
    assert len(pull.commits) == 1
    assert (check.conclusion, check.summary) == ("success", "Fitted on xlarge.")
    assert operations(github) == OPENING


async def test_an_unverified_edit_gets_a_neutral_check(infra, repository):
    await sync_pull_request(repository, propose(infra, verified=False))
    assert infra.check_runs[0].conclusion == "neutral"


async def test_modes_and_odd_bytes_survive_in_every_file(infra, repository):
    odd = b"\xef\xbb\xbfsizes: [large]\r\n# caf\xe9"
    infra.push({"a/run.sh": Executable("sizes=[large]"), "b/odd.yaml": odd})
    files = [propose(infra, path=path).edit.files[0] for path in ("a/run.sh", "b/odd.yaml")]

    await sync_pull_request(repository, propose(infra, files=files))

    assert infra.pull_requests[0].changed_files == ["a/run.sh", "b/odd.yaml"]
    assert infra.mode("a/run.sh", BRANCH) == "100755"
    assert infra.read("b/odd.yaml", BRANCH) == odd.replace(b"large", b"large, xlarge")


async def test_the_pull_request_is_for_the_branch_that_was_edited(infra, repository):
    infra.push({"README.md": "Live"}, "env/prod#1")
    await sync_pull_request(repository, propose(infra, base="env/prod#1"))
    (pull,) = infra.pull_requests
    assert (pull.base, pull.changed_files) == ("env/prod#1", [POOLS])


async def test_the_largest_body_fits_with_its_marker(infra, repository):
    text = "x" * 58_000
    result = await sync_pull_request(repository, propose(infra, body=text, check_summary=text))
    assert result.action == "opened"


# Nothing new, no write


async def test_the_same_proposal_writes_nothing(github, infra, repository, pull):
    result = await sync_pull_request(repository, propose(infra))
    assert (result, github.writes) == (SyncResult(Action.UNCHANGED, 1, pull.url), [])


async def test_a_base_that_moved_on_in_other_files_writes_nothing(github, infra, repository, pull):
    infra.push({"README.md": "News", "k8s/other.yaml": "a: 1"})
    result = await sync_pull_request(repository, propose(infra))
    assert (result.action, github.writes) == ("unchanged", [])


async def test_a_ticked_box_stays_ticked(github, infra, repository, pull):
    pull.body = pull.body.replace("[ ]", "[x]").replace("\n", "\r\n")
    result = await sync_pull_request(repository, propose(infra))
    assert (result.action, github.writes) == ("unchanged", [])


@pytest.mark.parametrize("files", [[], [FileChange("README.md", b"Hello\n", b"Hello\n")]])
async def test_an_edit_that_changes_nothing_opens_nothing(github, infra, repository, files):
    result = await sync_pull_request(repository, propose(infra, files=files))
    assert (result, github.writes) == (left_alone(Reason.NO_CHANGE), [])


# Refreshing


@pytest.mark.parametrize(
    ("news", "write"),
    [("body", "pulls/update"), ("title", "pulls/update"), ("check_summary", "checks/update")],
)
async def test_new_words_are_written_without_a_push(github, infra, repository, pull, news, write):
    proposal = propose(infra, commit_message="Other words", **{news: "News"})

    result = await sync_pull_request(repository, proposal)

    assert (result.action, operations(github)) == ("updated", [write])
    assert "News" in pull.title + pull.body + pull.check_runs[0].summary


async def test_a_new_change_refreshes_the_pull_request_in_place(github, infra, repository, pull):
    result = await sync_pull_request(repository, propose(infra, "2xlarge"))

    assert result == SyncResult(Action.UPDATED, 1, pull.url)
    assert (pull.state, pull.title, len(pull.commits)) == ("open", "Allow 2xlarge", 1)
    assert pull.changed_lines == ["-sizes: [large]", "+sizes: [large, 2xlarge]"]
    assert [run.summary for run in pull.check_runs] == ["Fitted on 2xlarge."]
    assert operations(github) == REFRESHING


async def test_a_conflict_is_rebuilt_on_the_new_base(infra, repository, pull):
    infra.push({POOLS: "name: general\nsizes: [large, medium]\n"})
    await sync_pull_request(repository, propose(infra))
    pull.merge()
    assert infra.read(POOLS) == b"name: general\nsizes: [large, xlarge, medium]\n"


async def test_where_forced_pushes_are_refused_the_branch_moves_forward(infra, repository, pull):
    infra.allows_forced_pushes = False
    old_head = pull.head_sha
    infra.push({POOLS: "sizes: [large, medium]\n"})

    await sync_pull_request(repository, propose(infra))

    assert old_head in pull.commits
    assert pull.changed_lines == ["-sizes: [large, medium]", "+sizes: [large, xlarge, medium]"]
    assert (await sync_pull_request(repository, propose(infra))).action == "unchanged"


async def test_a_file_that_changed_since_the_review_is_not_reverted(github, infra, repository):
    proposal = propose(infra)
    infra.push({POOLS: "sizes: [large]\nlimit: 20\n"})
    result = await sync_pull_request(repository, proposal)
    assert (result, github.writes) == (left_alone(Reason.SOURCE_MOVED), [])


async def test_another_apps_check_of_the_same_name_is_not_ours(github, infra, repository, pull):
    infra.check_runs.append(CheckRun("nodeopt / review", pull.head_sha, app="other"))
    result = await sync_pull_request(repository, propose(infra))
    assert (result.action, github.writes) == ("unchanged", [])


# People's work


@pytest.mark.parametrize("amend", [False, True])
async def test_a_persons_commit_is_never_overwritten(github, infra, repository, pull, amend):
    infra.push({"README.md": "Mine"}, BRANCH, amend=amend)
    result = await sync_pull_request(repository, propose(infra, "2xlarge"))
    assert (result, github.writes) == (left_alone(Reason.EDITED, pull), [])


@pytest.mark.parametrize("move", ["graphql", "git/update-ref"])
async def test_a_push_just_ahead_of_ours_wins(github, infra, repository, pull, move):
    infra.allows_forced_pushes = move == "graphql"
    github.before(move, lambda: infra.push({"README.md": "Mine"}, BRANCH))

    result = await sync_pull_request(repository, propose(infra, "2xlarge"))

    assert result == left_alone(Reason.RACED, pull)
    assert (infra.read("README.md", BRANCH), pull.title) == (b"Mine", "Allow xlarge")


async def test_a_branch_made_just_ahead_of_ours_wins(github, infra, repository):
    github.before("git/create-ref", lambda: infra.push({"README.md": "Mine"}, BRANCH))
    result = await sync_pull_request(repository, propose(infra))
    assert (result, infra.pull_requests) == (left_alone(Reason.RACED), [])
    assert infra.read("README.md", BRANCH) == b"Mine"


async def test_a_persons_commit_outlives_a_closed_pull_request(github, infra, repository, pull):
    infra.push({"README.md": "Mine"}, BRANCH)
    pull.close()
    result = await sync_pull_request(repository, propose(infra, "2xlarge"))
    assert (result, github.writes) == (left_alone(Reason.EDITED), [])


async def test_a_branch_whose_work_was_merged_is_used_again(infra, repository, pull):
    infra.push({"README.md": "Mine"}, BRANCH)
    pull.merge()
    result = await sync_pull_request(repository, propose(infra, "2xlarge"))
    assert (result.action, infra.pull_requests[1].changed_files) == ("opened", [POOLS])


async def test_a_persons_pull_request_from_our_branch_is_theirs(github, infra, repository, pull):
    pull.close()
    theirs = infra.open_pull_request(BRANCH, body=pull.body)
    result = await sync_pull_request(repository, propose(infra, "2xlarge"))
    assert (result, github.writes) == (left_alone(Reason.NOT_OURS, theirs), [])


async def test_a_pull_request_moved_to_another_base_is_left_there(github, infra, repository, pull):
    pull.base = "staging"
    result = await sync_pull_request(repository, propose(infra, "2xlarge"))
    assert (result, github.writes) == (left_alone(Reason.OTHER_BASE, pull), [])


@pytest.mark.parametrize(
    "imitation", [{"from_fork": True}, {"author": "mallory", "state": "closed"}]
)
async def test_a_copy_of_our_branch_name_and_marker_counts_for_nothing(
    infra, repository, pull, imitation
):
    vars(pull).update(imitation)
    result = await sync_pull_request(repository, propose(infra))
    assert (result.action, result.number) == ("opened", 2)


# Earlier answers


async def test_a_declined_change_stays_declined(github, infra, repository, pull):
    pull.close()
    infra.delete_branch(BRANCH)
    infra.push({POOLS: b"# A new first line\n" + infra.read(POOLS)})

    result = await sync_pull_request(repository, propose(infra, title="Now saves more"))

    assert (result, github.writes) == (left_alone(Reason.DECLINED, pull), [])


async def test_it_stays_declined_when_the_description_was_wiped(infra, repository, pull):
    pull.body = None
    pull.close()
    assert await sync_pull_request(repository, propose(infra)) == left_alone(Reason.DECLINED, pull)


async def test_an_old_refusal_is_found_on_a_later_page(github, infra, repository, pull):
    github.max_page_size = 1
    pull.close()
    assert (await sync_pull_request(repository, propose(infra, "2xlarge"))).action == "opened"
    infra.pull_requests[1].close()
    assert await sync_pull_request(repository, propose(infra)) == left_alone(Reason.DECLINED, pull)


async def test_a_reopened_pull_request_is_kept_fresh_again(infra, repository, pull):
    pull.close()
    await sync_pull_request(repository, propose(infra))
    pull.state = "open"
    assert (await sync_pull_request(repository, propose(infra, body="News"))).action == "updated"


async def test_a_merged_and_reverted_change_is_not_offered_again(github, infra, repository, pull):
    before = infra.read(POOLS)
    pull.merge()
    infra.push({POOLS: before})
    result = await sync_pull_request(repository, propose(infra))
    assert (result, github.writes) == (left_alone(Reason.MERGED, pull), [])


# Failures


async def sync_until_done(repository, proposal):
    try:
        await sync_pull_request(repository, proposal)
    except GitHubError as error:
        if not error.transient:
            raise
        await sync_pull_request(repository, proposal)


@pytest.mark.parametrize("after_effect", [False, True])
@pytest.mark.parametrize(
    ("refresh", "step"), [(False, s) for s in OPENING] + [(True, s) for s in REFRESHING[2:]]
)
async def test_a_run_that_stops_at_any_write_is_finished_by_the_next(
    github, infra, repository, refresh, step, after_effect
):
    if refresh:
        await sync_pull_request(repository, propose(infra, "medium"))
    github.fail(step, 502, after_effect=after_effect)

    await sync_until_done(repository, propose(infra))

    (pull,) = infra.pull_requests
    assert (pull.state, pull.title, len(pull.commits)) == ("open", "Allow xlarge", 1)
    assert pull.changed_lines == ["-sizes: [large]", "+sizes: [large, xlarge]"]
    assert [run.summary for run in pull.check_runs] == ["Fitted on xlarge."]


async def test_two_runs_at_once_open_one_pull_request(github, infra, repository):
    github.before("pulls/create", lambda: infra.open_pull_request(BRANCH, by=github.bot_login))
    await sync_until_done(repository, propose(infra))
    assert [pull.title for pull in infra.pull_requests] == ["Allow xlarge"]


async def test_an_archived_repository_is_left_alone(github, app, infra):
    infra.archived = True
    result = await sync_pull_request(await app.repository("acme/infra"), propose(infra))
    assert (result, github.writes) == (left_alone(Reason.ARCHIVED), [])


# Bounds


@pytest.mark.parametrize(
    "branch", ["main", "nodeopt", "nodeopt/", "nodeopt-x/a", "nodeopt/../main", "nodeopt/a?b"]
)
async def test_no_branch_but_ours_is_written(github, infra, repository, branch):
    with pytest.raises(GitHubError, match="under nodeopt/"):
        await sync_pull_request(repository, propose(infra, branch=branch))
    assert github.writes == []


@pytest.mark.parametrize(
    "path", [".github/workflows/ci.yml", "./.github/workflows/ci.yml", "../a", "/a", ".git/config"]
)
async def test_no_workflow_or_outside_path_is_written(github, infra, repository, path):
    with pytest.raises(GitHubError, match="Refusing to write"):
        await sync_pull_request(repository, propose(infra, files=[FileChange(path, b"a", b"b")]))
    assert github.writes == []


async def test_a_symlink_is_not_edited(github, infra, repository):
    infra.push({"link": Symlink("[large]")})
    result = await sync_pull_request(repository, propose(infra, path="link"))
    assert (result.action, github.writes) == ("left alone", [])


async def test_an_edit_of_another_repository_is_refused(github, repository):
    other = github.create_repository("acme/other", {POOLS: "sizes: [large]"})
    with pytest.raises(GitHubError, match="an edit of acme/other to acme/infra"):
        await sync_pull_request(repository, propose(other))
