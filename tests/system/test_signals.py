import signal
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from helpers import wait_until

from pytest_pgaio.system import signals
from pytest_pgaio.system.process import is_alive, run


def test_a_stop_ends_the_programs_of_other_threads_and_leaves_the_main_one_its_own(tmp_path):
    stubborn = ["sh", "-c", "trap '' TERM; sleep 1000 & echo $! >new; mv new pid; wait"]
    try:
        with signals.stoppable(), ThreadPoolExecutor(1) as pool:
            futures = [pool.submit(run, stubborn, cwd=tmp_path, timeout=None) for _ in range(2)]
            wait_until((tmp_path / "pid").exists)
            child = psutil.Process(int((tmp_path / "pid").read_text()))
            with pytest.raises(KeyboardInterrupt):
                signal.raise_signal(signal.SIGTERM)
            signal.raise_signal(signal.SIGTERM)
            assert [type(future.exception(60)) for future in futures] == [KeyboardInterrupt] * 2
            assert not is_alive(child)
            assert run(["echo", "cleared up"]) == "cleared up\n"
    finally:
        signals.resume()
