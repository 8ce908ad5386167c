import threading
from concurrent.futures import ThreadPoolExecutor

from deciban.core.memoization import cached_attribute, cached_method


class Squares:
    computed = 0

    @cached_method
    def get_square(self, number):
        self.computed += 1
        return number**2


def test_only_the_latest_results_are_cached():
    squares = Squares()
    assert [squares.get_square(n) for n in range(20)] == [n**2 for n in range(20)]
    assert [squares.get_square(n) for n in range(4, 20)] == [n**2 for n in range(4, 20)]
    assert squares.computed == 20
    assert (squares.get_square(3), squares.computed) == (9, 21)


def test_concurrent_first_reads_return_the_same_object():
    barrier = threading.Barrier(2, timeout=30)

    class Owner:
        @cached_attribute
        def buffer(self):
            barrier.wait()  # Both threads compute a value before either stores one.
            return bytearray(8)

    owner = Owner()
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: owner.buffer, range(2))
    assert first is second is owner.buffer
