"""Progress bars on standard error, shown only on a terminal and after a delay."""

import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from rich.console import Console, RenderableType
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

Callback = Callable[[int, int | None], None]
_DELAY_SECONDS = 0.5  # shorter tasks show no bar


class _DelayedProgress(Progress):
    def get_renderables(self) -> Iterable[RenderableType]:
        for task in self.tasks:
            task.completed, task.total = done, total = task.fields["read"]()
            task.fields["count"] = f"{done:,}/{total:,}" if total else f"{done:,}" * bool(done)
        yield self.make_tasks_table(
            task for task in self.tasks if (task.elapsed or 0) > _DELAY_SECONDS
        )


_LABEL, _COUNT = TextColumn("{task.description}", markup=False), TextColumn("{task.fields[count]}")
_COLUMNS = _LABEL, BarColumn(), _COUNT, TimeElapsedColumn()
_bars = _DelayedProgress(
    *_COLUMNS, console=Console(stderr=True), transient=True, redirect_stdout=False
)


def enable_bars() -> AbstractContextManager[Any]:
    """Display bars opened in this context. Launcher workers do not enter it and show none."""
    return _bars if sys.stderr.isatty() else nullcontext()


@contextmanager
def bar(label: str, read: Callable[[], tuple[int, int]] | None = None) -> Iterator[Callback]:
    """Open a bar and yield a `progress=` callback. If given, `read` is polled for the counts."""
    state: dict[str, Any] = {"counts": (0, None)}
    task = _bars.add_task(label, count="", read=read or (lambda: state["counts"]))
    try:
        yield lambda done, total: state.update(counts=(done, total))
    finally:
        _bars.remove_task(task)


def track[T](label: str, items: Collection[T]) -> Iterator[T]:
    """Yield `items` under a bar that counts the finished ones."""
    with bar(label) as advance:
        for done, item in enumerate(items, 1):
            yield item
            advance(done, len(items))
