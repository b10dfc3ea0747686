import os
import signal
from pathlib import Path

import pytest

# A shell starts a background job with SIGINT ignored, and every child would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def data_dir():
    """The directory of public data sets, which are not distributed with the project."""
    directory = os.environ.get("FASTPTRON_DATA")
    if not directory:
        pytest.skip("set FASTPTRON_DATA to the directory of public data sets")
    return Path(directory).resolve()
