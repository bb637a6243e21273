"""A stand-in for Apple's `_MLModelProxy`, after coremlpython/CoreMLPython.mm and its Utils.

It loads in its constructor, raises nothing but a plain RuntimeError, claims every specification
version, and keeps the arrays of the last prediction. Its numbers are the test's, not Core ML's.
"""

import json

FULL_DISK = "Failed to create a working directory appropriate for URL: file:///var/folders/T/"


def compile_error(description):
    return RuntimeError(f'Error compiling model: "{description}".')


def ns_error(**user_info):
    """Any other error is the NSError's userInfo, as Foundation prints a dictionary."""
    lines = [
        f"    {key} = {json.dumps(value)};".replace("\\u", "\\U")
        for key, value in sorted(user_info.items())
    ]
    return RuntimeError("\n".join(["{", *lines, "}"]))


def apple_proxy(answer=None, at_load=None):
    """`answer` is what it predicts or raises for every model, or a function that gives that."""

    class Apple:
        bound = ()

        def __init__(self, path, compute_units, function_name, hints, asset):
            if at_load:
                raise at_load

        def predict(self, inputs, state):
            Apple.bound = list(inputs.values())
            result = answer(inputs) if callable(answer) else answer
            if isinstance(result, Exception):
                raise result
            return result

        @staticmethod
        def maximum_supported_specification_version():
            return 10

    return Apple
