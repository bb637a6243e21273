"""This project's long measurements: `nox -s bench` and `nox -s mutate`. They are not shipped."""
