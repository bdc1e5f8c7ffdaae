import subprocess
import sys
import threading
import time

import pytest

from hoerl.core.parallel import checkpoint, even_pieces, thread_map, using


def test_nested_maps_keep_their_order():
    with using(4):
        found = thread_map(lambda i: thread_map(lambda j: (i, j), range(5)), range(2))
    assert found == [[(i, j) for j in range(5)] for i in range(2)]


def test_the_first_item_to_fail_in_order_is_reported():
    later_failed = threading.Event()

    def fail(item):
        if item:
            later_failed.set()
        else:
            assert later_failed.wait(10)
        raise ValueError(f"item {item}")

    with using(2), pytest.raises(ValueError, match="item 0"):
        thread_map(fail, range(2))


def test_short_maps_do_not_pile_up_threads():
    before = threading.active_count()
    with using(2):
        for _ in range(500):
            thread_map(abs, range(2))
    assert threading.active_count() <= before + 1


def test_an_interrupt_reaches_nested_maps():
    started, finished = threading.Event(), []

    def inner(_):
        started.set()
        for _ in range(500):
            checkpoint()
            time.sleep(0.01)
        finished.append(True)

    def outer(_):
        if threading.current_thread() is threading.main_thread():
            assert started.wait(10)
            raise KeyboardInterrupt
        thread_map(inner, range(2))

    with using(4), pytest.raises(KeyboardInterrupt):
        thread_map(outer, range(2))
    assert not finished


def test_a_thread_may_go_on_after_the_main_one():
    script = """
import threading
from hoerl.core.parallel import thread_map, using
def late():
    threading.main_thread().join()
    with using(2):
        print(thread_map(abs, [-1, -2]))
threading.Thread(target=late).start()
"""
    assert subprocess.check_output([sys.executable, "-c", script], timeout=60).strip() == b"[1, 2]"


@pytest.mark.parametrize(("length", "most"), [(0, 9), (1, 9), (17, 16), (100, 512), (1300, 512)])
def test_even_pieces_cover_a_range(length, most):
    pieces = even_pieces(3, 3 + length, most)
    assert [i for piece in pieces for i in range(piece.start, piece.stop)] == [
        *range(3, 3 + length)
    ]
    assert all(0 < piece.stop - piece.start <= most for piece in pieces)
