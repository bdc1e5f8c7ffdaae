import threading

import pytest

from hoerl.core.parallel import even_pieces, thread_map, using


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


@pytest.mark.parametrize(("length", "most"), [(0, 9), (1, 9), (17, 16), (100, 512), (1300, 512)])
def test_even_pieces_cover_a_range(length, most):
    pieces = even_pieces(3, 3 + length, most)
    assert [i for piece in pieces for i in range(piece.start, piece.stop)] == [
        *range(3, 3 + length)
    ]
    assert all(0 < piece.stop - piece.start <= most for piece in pieces)
