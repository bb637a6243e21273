"""Run the same tests on two trees, and judge the difference."""
