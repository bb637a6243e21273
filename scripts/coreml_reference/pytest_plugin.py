"""A pytest plugin under which coremltools' own tests compare numbers on any platform.

It does nothing unless `--coreml-reference` or `--coreml-runtime` is given.
"""

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("coreml-reference")
    group.addoption(
        "--coreml-reference",
        action="store_true",
        help="compare numbers in coremltools' tests: with Core ML on macOS, else with the "
        "reference runtime",
    )
    group.addoption(
        "--coreml-runtime",
        choices=["auto", "reference", "coreml", "both"],
        help="as --coreml-reference, with this runtime; 'both' lists where the two disagree",
    )


def pytest_configure(config: pytest.Config) -> None:
    runtime = config.getoption("coreml_runtime")
    if runtime or config.getoption("coreml_reference"):
        from coreml_reference.testing.hooks import NumericTests

        config.pluginmanager.register(NumericTests(runtime or "auto"))
