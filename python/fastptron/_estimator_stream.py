"""A sample of a stream's recent rows, for its column statistics and its calibration.

A batch of rows is collected at the start of the stream, and again each time that the number of rows
seen has doubled. Between batches a call costs nothing here.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastptron import _core
from fastptron._calibration import Sample
from fastptron._estimator_data import TrainingSet
from fastptron._expansion import stack_rows
from fastptron._matrix import scan_matrix

_BATCH_SIZE = 256
_ONES = np.ones(_BATCH_SIZE)

#: Rows, their class indices and their weights.
type _Part = tuple[Any, NDArray[np.uint32], NDArray[np.float64]]


class StreamSample(NamedTuple):
    """The last two batches, of which one may be incomplete. The fields are pickled."""

    #: The number of rows seen, and the number at which the next batch starts.
    seen_count: int = 0
    next_batch: int = 0
    #: The complete batches, and the chunks of the incomplete one.
    previous: tuple[_Part, ...] = ()
    current: tuple[_Part, ...] = ()
    current_size: int = 0
    #: The number of rows in both batches.
    size: int = 0

    def with_chunk(self, chunk: TrainingSet) -> tuple[StreamSample, bool]:
        """Return the sample after `chunk`, and whether the column statistics are due again."""
        seen_count = self.seen_count + chunk.row_count
        if seen_count <= self.next_batch or not chunk.row_count:
            return StreamSample(seen_count, *self[1:]), False
        missing_count = max(1, chunk.limit_sample_size(_BATCH_SIZE) - self.current_size)
        part = _copy_rows(chunk, missing_count)
        parts, size = (*self.current, part), self.current_size + len(part[1])
        previous = self.previous[-1:]
        total = size + (len(previous[0][1]) if previous else 0)
        if len(part[1]) == missing_count:
            batches = *previous, _merge_parts(parts)
            return StreamSample(seen_count, 2 * seen_count, batches, (), 0, total), True
        # In the first batch the statistics are estimated after 1, 4, 16 and 64 rows.
        is_due = (size.bit_length() + 1) // 2 > (self.current_size.bit_length() + 1) // 2
        sample = StreamSample(seen_count, self.next_batch, previous, parts, size, total)
        return sample, is_due and not self.next_batch

    def to_sample(self, class_count: int) -> Sample:
        rows, classes, weights = _merge_parts(self.previous + self.current)
        counts = np.bincount(classes, minlength=class_count)
        return Sample(rows, classes, weights, counts * self.seen_count // len(classes))

    def to_matrix(self) -> _core.Matrix:
        return scan_matrix(_merge_parts(self.previous + self.current)[0], False, 1).matrix


def _copy_rows(chunk: TrainingSet, max_count: int) -> _Part:
    labels = chunk.labels
    if chunk.row_count <= max_count and not labels.is_weighted:
        return chunk.rows.copy(), labels.classes, _ONES[: chunk.row_count]
    indices = chunk.select_rows(max_count)
    return chunk.rows[indices], labels.classes[indices], labels.compute_weights(indices)


def _merge_parts(parts: tuple[_Part, ...]) -> _Part:
    if len(parts) == 1:
        return parts[0]
    rows, classes, weights = zip(*parts, strict=True)
    blocks = [block.astype(np.float64, copy=False) for block in rows]
    return stack_rows(blocks), np.concatenate(classes), np.concatenate(weights)
