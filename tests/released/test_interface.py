"""What was released stays. Names, optional parameters and flags may be added."""

import pytest

from tests.released.compatibility import breaking_changes
from tests.released.interface import describe_interface
from tests.released.tables import RELEASES, read_table


def test_a_release_is_recorded():
    assert "0.1.0" in [each.name for each in RELEASES]


def test_nothing_is_removed_or_changed(release, request):
    assert not breaking_changes(read_table(release / "interface.tsv"), describe_interface(request))


@pytest.mark.parametrize(
    ("old", "new", "breaks"),
    [
        ("(a, b=1)", "(a, b=1, c=2, *, d=3)", False),
        ("(a, *, b=1, c=2)", "(a=0, *, c=2, b=1)", False),
        ("(a, b=1)", "(a, c=2, b=1)", True),
        ("(a, b=1)", "(a, b=2)", True),
        ("(a, b=None)", "(a, b)", True),
        ("(a, b=1)", "(a, *, b=1)", True),
        ("(a)", "(a, /)", True),
        ("(a)", "(a, *, b)", True),
        ("(a, *, b=1)", "(a)", True),
        ("(*a)", "(b=1, *a)", True),
        ("(**a)", "()", True),
        ("(a)", "a value", True),
        ("a value, required", "a value, default None", False),
        ("a value, default None", "a value, required", True),
        ("values, default None", "a value, default None", True),
    ],
)
def test_changes_are_told_from_additions(old, new, breaks):
    assert bool(breaking_changes({"f": old}, {"f": new, "g": "(a)"})) == breaks


def test_a_lost_flag_and_a_new_required_one_break_a_command():
    released = {"run": "a command", "run: -x": "a switch, default False"}
    assert breaking_changes(released, {"run": "a command", "run: -y": "a value, required"}) == [
        "run: -x was a switch, default False, and is gone",
        "run: -y is new, and required",
    ]
