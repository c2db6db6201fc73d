"""Checks each read of a shard against checksums of its blocks, so that reading a little never means hashing it all."""

import functools
import os
import zlib
from typing import Any, BinaryIO

import numpy as np

_SMALLEST_BLOCK = 2**8
_LARGEST_BLOCK = 2**14


class ChecksumError(ValueError):
    """Some bytes of a file are not those that its checksums were made from."""


class BlockChecksums:
    """The checksums of one file's blocks, and a record of which blocks have passed.

    Attributes:
        size: the file's size.
        block_bytes: the size of each block but the last.
        crcs: [blocks + 1] uint32. Entry i is the CRC-32 of everything before block i. Because the CRC runs on from
            block to block, one call checks any run of blocks.
    """

    def __init__(self, size: int, block_bytes: int, crcs: np.ndarray) -> None:
        if block_bytes < 1 or crcs.shape != (-(-size // block_bytes) + 1,):
            raise ValueError('the checksums are of a file of another size')
        self.size = size
        self.block_bytes = block_bytes
        self.crcs = crcs
        self._passed: tuple[object, bytearray] = (None, bytearray())

    @classmethod
    def of(cls, file: BinaryIO, steps: int) -> 'BlockChecksums':
        """Returns the checksums of a shard that holds this many steps.

        A block is about as large as one step's data. A read then fetches little more than it wants, and the checksums
        stay a small share of the shard.
        """
        size = file.seek(0, os.SEEK_END)
        step_bytes = min(max(size // steps, _SMALLEST_BLOCK), _LARGEST_BLOCK)
        block_bytes = 1 << (step_bytes.bit_length() - 1)
        file.seek(0)
        crcs = [0]
        for block in iter(functools.partial(file.read, block_bytes), b''):
            crcs.append(zlib.crc32(block, crcs[-1]))
        return cls(size, block_bytes, np.array(crcs, np.uint32))

    def passed(self, file: BinaryIO) -> bytearray:
        """Returns one flag for each block, set if the block has already passed. The caller sets more of them.

        The flags last as long as a local file is unchanged, so a long run checks each block once. An object in a remote
        store gets new flags each time that it is opened.
        """
        try:
            status = os.fstat(file.fileno())
        except OSError:
            return bytearray(len(self.crcs))
        stamp = (status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns)
        known = self._passed
        if known[0] != stamp:
            known = self._passed = (stamp, bytearray(len(self.crcs)))
        return known[1]


class CheckedFile:
    """Wraps an open shard, and offers the calls with which formats read one. A read raises ChecksumError if wrong."""

    def __init__(self, file: BinaryIO, checksums: BlockChecksums) -> None:
        self._file: Any = file
        self._checksums = checksums
        self._passed = checksums.passed(file)
        self._position = 0

    def seek(self, offset: int) -> int:
        """Moves to `offset` from the file's start."""
        self._position = int(offset)
        return self._position

    def read(self, size: int) -> bytes:
        """Returns the next `size` bytes."""
        start = self._position
        stop = start + size
        checksums = self._checksums
        if not 0 <= start <= stop <= checksums.size:
            raise ValueError('a read runs past the end')
        self._position = stop
        first = start // checksums.block_bytes
        last = -(-stop // checksums.block_bytes)  # One past the last block.
        if self._passed.find(0, first, last) < 0:
            return self._fetch(start, size)

        low = first * checksums.block_bytes
        blocks = self._fetch(low, min(last * checksums.block_bytes, checksums.size) - low)
        if zlib.crc32(blocks, checksums.crcs.item(first)) != checksums.crcs.item(last):
            raise ChecksumError(f'bytes {low} to {low + len(blocks)} do not match their checksum')
        self._passed[first:last] = b'\1' * (last - first)
        return blocks[start - low : stop - low]

    def _fetch(self, offset: int, size: int) -> bytes:
        self._file.seek(offset)
        data = self._file.read(size)
        while len(data) < size:  # An unbuffered read returns at most 2 GiB.
            if not (more := self._file.read(size - len(data))):
                raise ValueError('it is cut short')
            data += more
        return data
