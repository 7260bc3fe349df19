import pytest

from tests.chaos.outbox.run import check, run


@pytest.mark.parametrize("has_stamps", [True, False])
def test_a_short_run_admits_each_committed_job_once_thanks_to_the_stamps(
    tmp_path, make_database, has_stamps
):
    report = run(tmp_path, make_database("postgres"), 600, 1, mortality=0.02, has_stamps=has_stamps)

    assert (
        report.faults["a producer after admission"] and report.faults["a producer after its commit"]
    )
    if has_stamps:
        assert report.violations == []
    else:
        assert any("admitted 2 times" in each for each in report.violations)


def test_the_checker_names_each_kind_of_violation():
    assert check([1, 2, 3], [2, 3, 3, 4], {"rows": 0, "stamps": 5}) == [
        "job 1 committed, and was admitted 0 times",
        "job 3 committed, and was admitted 2 times",
        "job 4 did not commit, and was admitted",
        "5 stamps are left",
    ]
