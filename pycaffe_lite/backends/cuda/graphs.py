"""Recording work as a CUDA graph, which runs again with one call."""

from collections.abc import Callable
from typing import Any

from pycaffe_lite.backends.arrays import ArrayModule
from pycaffe_lite.backends.reference import Backend


class CudaGraphs(Backend):
    def record(self, work: Callable[[], Any]) -> Callable[[], Any] | None:
        try:
            return _Graph(self.xp, work)
        except (RuntimeError, MemoryError):  # It waits for the GPU, or its temporaries do not fit.
            return None


class _Graph:
    """Its kernels hold addresses, so its temporary arrays get memory that nothing else reuses."""

    def __init__(self, xp: ArrayModule, work: Callable[[], Any]) -> None:
        cuda = xp.cuda
        self._memory: list[Any] = []
        memory = self._memory  # A reference to self would delay freeing it all.

        def allocate(size: int) -> Any:
            memory.append(block := cuda.Memory(size))
            return cuda.MemoryPointer(block, 0)

        self._pool = cuda.MemoryPool(allocate)
        with cuda.Stream(non_blocking=True) as stream, cuda.using_allocator(self._pool.malloc):
            stream.begin_capture()
            try:
                self._result = work()
            finally:
                self._graph = stream.end_capture()

    def __call__(self) -> Any:
        self._graph.launch()
        return self._result
