import time


def eventually(probe, within=60.0, every=0.1):
    """The first true value of `probe`. The limit only ends a test that would hang."""
    began = time.monotonic()
    while not (value := probe()):
        waited = time.monotonic() - began
        if waited > within:
            raise AssertionError(f"not true after {within} s: {getattr(probe, '__code__', probe)}")
        time.sleep(min(every, 0.02 + waited / 20))  # most are true at once
    return value
