"""The adapter between the loader's stream of batches and `keras.Model.fit`."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager

import keras

from aptos.training.batches import Batch

# Keras reads this many batches to infer their shapes, and then reads them again.
PEEKED_BATCH_COUNT = 2


class EpochDataset(keras.utils.PyDataset):
    """The next `batch_count` batches of `stream`, by index. `lock` guards `stream`.

    With several devices, Keras also reads ahead and discards the result, which would lose batches
    from a plain generator. `rebuild_batch` returns the batch at an index that was already read.
    """

    def __init__(
        self,
        stream: Iterator[Batch],
        lock: AbstractContextManager[object],
        batch_count: int,
        rebuild_batch: Callable[[int], Batch],
    ) -> None:
        super().__init__()
        self.stream, self.lock = stream, lock
        self.batch_count, self.rebuild_batch = batch_count, rebuild_batch
        self.next_index = 0
        self.peeked_batches: list[Batch] = []

    def __len__(self) -> int:
        return self.batch_count

    def __getitem__(self, index: int) -> Batch:
        with self.lock:
            if index < len(self.peeked_batches):
                return self.peeked_batches[index]
            if index == self.next_index:
                self.next_index += 1
                batch = next(self.stream)
                if index < PEEKED_BATCH_COUNT:
                    self.peeked_batches.append(batch)
                return batch
        return self.rebuild_batch(index)
