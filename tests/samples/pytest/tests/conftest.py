import os

import pytest


@pytest.fixture(autouse=True)
def note_run(request):
    with open(os.environ.get("RAN_FILE", os.devnull), "a") as ran:
        print(request.node.name.removeprefix("test_"), file=ran)
