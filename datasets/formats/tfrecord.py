"""Writes and reads TFRecord files without TensorFlow. A record is its length, its data and a masked CRC of each."""

import os
import struct
from typing import BinaryIO

MAX_RECORD_BYTES = 2**31 - 1  # A protocol buffer's limit.
FRAMING_BYTES = 16


def write_record(file: BinaryIO, data: bytes) -> None:
    """Appends one record that holds `data`."""
    file.writelines(framed(data))


def framed(data: bytes) -> tuple[bytes, ...]:
    """Returns the pieces of one record, in the order that a file has them."""
    length = struct.pack('<Q', len(data))
    return length, _checksum(length), data, _checksum(data)


def find_records(file: BinaryIO) -> list[tuple[int, int]]:
    """Returns the offset and length of each record's data. Raises ValueError if the file is damaged or cut short."""
    size = file.seek(0, os.SEEK_END)
    offset = 0
    records = []
    while offset < size:
        file.seek(offset)
        header = file.read(12)
        if len(header) < 12 or _checksum(header[:8]) != header[8:]:
            raise ValueError(f'record {len(records)} has a damaged header')
        (length,) = struct.unpack('<Q', header[:8])
        records.append((offset + 12, length))
        offset += length + FRAMING_BYTES
    if offset > size:
        raise ValueError('the last record is cut short')
    return records


def read_record(file: BinaryIO, offset: int, length: int) -> bytes:
    """Returns the data of a record that `find_records` found. Raises ValueError if it fails its CRC."""
    file.seek(offset)
    data = file.read(length)
    if _checksum(data) != file.read(4):
        raise ValueError('a record fails its CRC')
    return data


def _checksum(data: bytes) -> bytes:
    import google_crc32c

    crc = google_crc32c.value(data)
    return struct.pack('<I', ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)
