"""The commands of each page, in order and in one folder, as its reader would type them."""

import re
import shlex
import sys
from pathlib import Path

import pytest

import manual
import other_programs
import scaled_down
import users_files
from helpers import ROOT, realward, result_of
from realward import cli
from realward.experiment import catalogue
from realward.rehearsal.ros import launch_file

# These are composed and validated, but not run: for want of something, or since those tests do.
NOT_RUN = {
    r"device=cuda": "a GPU",
    r"sim=carla": "a CARLA server",
    r"sim=isaaclab|runs/go2-isaac|bundles/go2-isaac": "Isaac Lab",
    r"task=legged_gym": "tests/sim/isaac/test_isaac.py",
    r"ros=true|^twin ": "tests/core/rehearsal/ros/test_rehearsals.py",
    r" -m |wandb\.project": "tests/core/workflows/test_sweeps.py",
    r"export policy=runs/two": "tests/core/families/car/test_traffic.py",
    r"export policy=runs/rl": "tests/core/families/arm/test_vla.py",
    r"export policy=runs/beam": "tests/product/test_example.py",
    r"^view ": "tests/core/viewer/test_command.py",
    r"^tune ": "tests/core/families/car/test_tune.py",
    r"teacher=vlm": "tests/core/teachers/test_found_rl.py",
}
# What the scaled-down runs make in place of what the manual names.
RENAMED = {"step_000002015232": "step_000000000128"}
# Metrics that a tutorial shows, but that need ROS 2, or a quadrotor that has learned to fly.
NOT_MADE = {"reaction_seconds", "link_lost_seconds"}
NOT_MADE |= {"idle_hover_error", "idle_tracking_error", "touchdown_speed"}
PLACEHOLDER = r"[A-Z_]+"


def is_run(words):
    return not any(re.search(pattern, " ".join(words)) for pattern in NOT_RUN)


def validate(words):
    """A policy that is only named, or was never made, may be any of the pretrained."""
    users_files.make([word for word in words if word.startswith("plugins=")])
    given = dict(word.split("=", 1) for word in words if "=" in word)
    kept = [word for word in words if not re.fullmatch(rf"\S+={PLACEHOLDER}", word)]
    policy = given.get("policy", "")
    if not (re.fullmatch(PLACEHOLDER, policy) or ("/" in policy and not Path(policy).exists())):
        scaled_down.validated(kept)
        return
    problems = []
    for name in catalogue.pretrained():
        try:
            scaled_down.validated([*kept, f"policy={name}"])
            return
        except AssertionError as problem:
            problems.append(str(problem))
    pytest.fail("\n".join(problems))


def run(words, store):
    for old, new in RENAMED.items():
        words = [word.replace(old, new) for word in words]
    users_files.make(words)
    if len(words) == 1:
        assert realward(*words) == 0
        return
    result = result_of(scaled_down.run(words, store))
    # Seconds of training, or random weights, are not expected to pass. Nor do the scaled-down
    # episodes of an evaluation leave any policy the time to do its task.
    if result["failures"] and result["verb"] not in ("train", "eval"):
        assert result["verb"] == "rehearse", result["failures"]
        assert result["config"]["policy"] not in catalogue.pretrained(), result["failures"]


@pytest.fixture
def shell(monkeypatch, store, tmp_path):
    """Takes the commands. One that needs a missing extra skips the test, once the rest are done."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "my_lab", raising=False)

    def one(words, really):
        print(shlex.join(words))
        if words[0] == "export" and words[1].startswith("PYTHONPATH="):
            monkeypatch.syspath_prepend(ROOT / words[1].partition("=")[2])
        elif words[0] != "realward":
            users_files.make([])
            for started in other_programs.check_command(words):
                one(started, really and words[0] == "make")
        elif really and is_run(words[1:]):
            run(words[1:], store)
        else:
            validate(words[1:])

    def each(commands, really):
        skipped, unmade = [], []
        for words in commands:
            try:
                if not any(
                    re.search(rf"[= ]{re.escape(out)}\b", " ".join(words)) for out in unmade
                ):
                    one(words, really)
            except pytest.skip.Exception as reason:
                skipped.append(reason.msg)
                unmade += [word[4:] for word in words if word.startswith("out=")]
        if skipped:
            pytest.skip(skipped[0])

    return each


# Their robot must be installed, so tests/product/test_new_robot.py runs their commands in full.
INSTALLING = ("docs/new_robot.md", "docs/tutorials/own_robot.md")
WITH_COMMANDS = [page for page in manual.PAGES if manual.commands(page) and page not in INSTALLING]


@pytest.mark.parametrize("page", WITH_COMMANDS)
@pytest.mark.slow
def test_the_commands_of_a_page_work(page, shell):
    shell(manual.commands(page), really=True)
    if page in manual.TUTORIALS:
        made = {name for run in Path().glob("runs/*") for name in result_of(run)["metrics"]}
        assert made
        assert manual.shown_metrics(page) - made <= NOT_MADE


@pytest.mark.parametrize("page", [page for page in manual.PAGES if manual.quoted_commands(page)])
def test_the_commands_within_its_sentences_are_valid(page, shell):
    shell(manual.quoted_commands(page), really=False)


@pytest.mark.parametrize(
    ("command", "complaint"),
    [
        ("docker run realward", "No check is known"),
        ("realward train device=cuda algo.clipp=1", "no key 'algo.clipp'"),
        ("realward eval policy=carl sim=carla sim.start=0", "sim.start=0 is not possible"),
        ("realward rehearse policy=go2 twin=bullet", "no twin 'bullet'"),
        ("pip install '.[gui]'", "gui"),
    ],
)
def test_a_wrong_command_in_the_manual_would_be_noticed(command, complaint, shell):
    with pytest.raises(AssertionError, match=complaint):
        shell(manual.split(command), really=True)


def test_no_command_hides_in_another_kind_of_block():
    for page in manual.PAGES:
        for language, text in manual.blocks(page):
            assert language in ("sh", "bash", "python", "c", "xml", "yaml", "toml", "text"), page
            assert language in ("sh", "bash") or not re.search(
                r"(?m)^(realward|make) (?!\w+:)", text
            ), page


@pytest.mark.parametrize("verb", cli.verbs())
def test_every_verb_is_in_the_manual_and_is_run(verb):
    """By the test above, by a launch file, or else by the tests that NOT_RUN names."""
    typed = [words for page in manual.PAGES for words in manual.commands(page)]
    ours = [words[1:] for words in typed if words[:2] == ["realward", verb]]
    assert f"| `{verb}` |" in manual.PAGES["docs/usage.md"]
    launched = "".join(path.read_text() for path in launch_file.shared_folder().glob("*.xml"))
    if any(map(is_run, ours)) or f'cmd="realward {verb} ' in launched:
        return
    (tests,) = (where for pattern, where in NOT_RUN.items() if re.search(pattern, f"{verb} "))
    assert ours
    assert f'realward("{verb}"' in (ROOT / tests).read_text()


def test_the_tests_that_stand_in_for_a_run_exist():
    assert all((ROOT / where).is_file() for where in NOT_RUN.values() if "/" in where)


@pytest.mark.parametrize("page", manual.PAGES)
def test_every_link_leads_somewhere(page):
    def anchors(text):
        titles = re.findall(r"(?m)^#+ (.*)", text)
        return [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]

    for link in re.findall(r"\]\((?!https://)([^)]+)\)", manual.prose(page)):
        file, _, anchor = link.partition("#")
        target = ((ROOT / page).parent / (file or Path(page).name)).resolve()
        assert target.exists(), link
        assert not anchor or anchor in anchors(target.read_text("utf-8")), link


def test_the_index_lists_every_page():
    listed = re.findall(r"\]\(([^)#]+)", manual.PAGES["docs/index.md"])
    pages = {page.removeprefix("docs/") for page in manual.PAGES if page.startswith("docs/")}
    assert pages - set(listed) == {"index.md"}
