import os
from pathlib import Path


def test_steady():
    assert sum([]) == 0


def test_flaky():
    attempts = Path(os.environ["ATTEMPTS_FILE"])
    attempts.write_text(attempts.read_text() + ".")
    if len(attempts.read_text()) <= int(os.environ["FLAKY_FAILURES"]):
        raise TimeoutError("the stock service did not answer")


def test_total():
    total = 41 if "REGRESSION" in os.environ else 42
    assert total == 42
