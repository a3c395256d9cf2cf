"""What Ctrl-C and SIGTERM do during a stretch of work."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from types import FrameType

PATIENCE = 5
"""For so many seconds a second signal is taken for an echo of the first, as `timeout` sends one."""

_stopped_at: float | None = None
_enders: dict[object, Callable[[], object]] = {}


def interruptible() -> AbstractContextManager[None]:
    """Both raise KeyboardInterrupt, so that a cancelled CI job ends like Ctrl-C."""
    return _handled_by(signal.default_int_handler)


def stoppable() -> AbstractContextManager[None]:
    """Both also end all that other threads may be waiting for. `stopping` holds until `resume`."""
    return _handled_by(_stop)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Both wait until the block has ended, and act then."""
    arrived: list[int] = []
    try:
        with _handled_by(lambda number, frame: arrived.append(number)):
            yield
    finally:
        if arrived:
            signal.raise_signal(arrived[0])


@contextmanager
def on_stop(end: Callable[[], object]) -> Iterator[None]:
    """A stop during the block calls `end`, in a thread of its own."""
    _enders[key := object()] = end
    try:
        yield
    finally:
        del _enders[key]


@contextmanager
def stop_after(seconds: float) -> Iterator[None]:
    """The block is then stopped as by a signal, and left quietly. It needs `stoppable`."""
    expired = threading.Event()

    def expire() -> None:
        if not stopping():
            expired.set()
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)

    timer = threading.Timer(min(seconds, threading.TIMEOUT_MAX), expire)
    try:
        try:
            timer.start()
            yield
        finally:
            timer.cancel()
            timer.join()
    except KeyboardInterrupt:
        if not expired.is_set():
            raise


def stopping() -> bool:
    return _stopped_at is not None


def check_stop() -> None:
    """Call it before long work, and before believing a fault: a stop ends programs by force."""
    if stopping():
        raise KeyboardInterrupt


def resume() -> None:
    global _stopped_at
    _stopped_at = None


def _stop(number: int, frame: FrameType | None) -> None:
    global _stopped_at
    if _stopped_at is not None and time.monotonic() < _stopped_at + PATIENCE:
        return
    _stopped_at = time.monotonic()
    for end in list(_enders.values()):
        threading.Thread(target=end).start()
    raise KeyboardInterrupt


@contextmanager
def _handled_by(handler: Callable[[int, FrameType | None], object]) -> Iterator[None]:
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                if signal.getsignal(number) != signal.SIG_IGN:
                    stack.callback(signal.signal, number, signal.signal(number, handler))
        yield
