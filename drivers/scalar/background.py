"""Readings that block, taken on a thread so that several overlap and a hung one can be left."""

import threading
from concurrent.futures import Future
from queue import SimpleQueue

from hil.devices import Context
from hil.drivers.scalar.base import Meter, ScalarSettings

Request = tuple[float, Future[float]]


class BackgroundMeter(Meter):
    """One thread serves a whole connection, since some libraries insist on their first thread."""

    def __init__(self, settings: ScalarSettings, address: str, context: Context) -> None:
        super().__init__(settings, address, context)
        self._requests: SimpleQueue[Request | None] | None = None
        self._result: Future[float] = Future()

    def open(self) -> None:
        self.close()
        self._requests = SimpleQueue()
        # Not an executor's thread, for which Python would wait at its exit.
        threading.Thread(target=self._serve, args=[self._requests], daemon=True).start()

    def close(self) -> None:
        super().close()
        self._result.cancel()
        if self._requests is not None:
            self._requests.put(None)
        self._requests = None

    def begin(self) -> None:
        if self._requests is None:
            raise self.fault("it is not open.")
        super().begin()
        assert self._fresh_s is not None
        self._result.cancel()
        self._result = Future()
        self._requests.put((self._fresh_s, self._result))

    def _reading(self, fresh_s: float) -> float:
        try:
            return self._result.result(max(fresh_s - self.clock.now(), 0) + self.timeout_s)
        except TimeoutError:
            raise self.fault(
                f"no reading within {self.timeout_s:g} s. If it needs longer, raise its timeout."
            ) from None

    def _serve(self, requests: SimpleQueue[Request | None]) -> None:
        for fresh_s, result in iter(requests.get, None):
            self.clock.sleep(fresh_s - self.clock.now())
            if result.set_running_or_notify_cancel():
                try:
                    result.set_result(self._take())
                except BaseException as error:
                    result.set_exception(error)

    def _take(self) -> float:
        raise NotImplementedError
