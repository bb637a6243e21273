"""Start pytest, without the costs of an interpreter that expects a long life."""

import gc
import os
import sys

if __name__ == "__main__":
    # Importing torch makes a million objects and no garbage.
    gc.disable()
    import pytest

    status = pytest.main(sys.argv[1:])
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)
