"""Work that goes on in the background while the page is used."""

import logging
import threading
import time
from collections.abc import Callable
from typing import Any

from ..errors import InputError

logger = logging.getLogger("handtraj_plugin")


class _Closed(BaseException):
    """Ends a job. It is no ``Exception``, so that no reader takes it for a fault of its file."""


class Job:
    """Work in a thread, one run at a time. ``error`` is the message of the last run's failure."""

    def __init__(self, name: str) -> None:
        self.error: str | None = None
        self._name, self._busy, self._began, self._is_closed = name, threading.Lock(), 0.0, False
        self._progress: dict[str, Any] = {}

    def status(self) -> dict[str, Any]:
        running = self._progress | {"seconds": time.monotonic() - self._began} if self._busy.locked() else None
        return {"running": running, "error": self.error}

    def start(self, work: Callable[[], None]) -> bool:
        """False if it is running already."""
        if not self._busy.acquire(blocking=False):
            return False
        self.error, self._began, self._progress = None, time.monotonic(), {"stage": self._name}
        threading.Thread(target=self._run, args=[work], daemon=True).start()
        return True

    def report(self, stage: str, share: float | None = None, video: str = "") -> None:
        """The work calls this often, and is ended by it once the job is closed."""
        if self._is_closed:
            raise _Closed
        self._progress = {"stage": stage, "share": share, "video": video}

    def wait(self) -> None:
        with self._busy:
            pass

    def close(self) -> None:
        self._is_closed = True
        self.wait()

    def _run(self, work: Callable[[], None]) -> None:
        try:
            work()
        except _Closed:
            pass
        except Exception as error:  # the page must learn of any failure
            self.error = f"{self._name} failed: {error}"
            logger.error(self.error, exc_info=not isinstance(error, InputError | OSError))
        finally:
            self._busy.release()
