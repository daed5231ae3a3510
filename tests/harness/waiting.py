"""Waiting for a condition, so that no test depends on how fast the machine is."""

import time


def wait_until(condition, seconds=60, what=None):
    """Poll until `condition()` is true, and return what it gave."""
    deadline, pause = time.monotonic() + seconds, 0.01
    while not (result := condition()):
        if time.monotonic() > deadline:
            place = f"{condition.__code__.co_filename}:{condition.__code__.co_firstlineno}"
            raise TimeoutError(f"waited {seconds} s for {what or place}")
        time.sleep(pause)
        pause = min(pause * 1.3, 0.2)
    return result
