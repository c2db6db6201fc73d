"""Encodes and decodes `tf.train.Example` records.

The protobuf classes come only with TensorFlow or TFDS, which take seconds to import in each worker and reader.
Features are written in the order of their names, so equal content gives equal bytes.
"""

from collections.abc import Iterator, Mapping

import numpy as np

Feature = list[bytes] | np.ndarray  # A list of bytes, or a flat array of float32 or of integers.
Span = tuple[int, int]  # A start and a stop.
BYTES, FLOATS, INTEGERS = 1, 2, 3


def encode(features: Mapping[str, Feature]) -> bytes:
    """Returns the serialized Example that holds these features."""
    entries = [_field(1, _field(1, [name.encode()]) + _field(2, _feature(features[name]))) for name in sorted(features)]
    return b''.join(_field(1, [piece for entry in entries for piece in entry]))


def decode(data: bytes) -> dict[str, Feature]:
    """Returns a serialized Example's features, by name. Raises ValueError if it is malformed."""
    return {name: values(data, *found) for name, found in locate(data).items()}


def locate(data: bytes) -> dict[str, tuple[int, list[Span]]]:
    """Finds a serialized Example's features without decoding them.

    Returns:
        For each name, the feature's kind (BYTES, FLOATS or INTEGERS) and the spans of its items in `data`. An item is
        one string of bytes, or one run of packed numbers.
    """
    features = {}
    for _, body in _fields(data, (0, len(data))):
        for _, entry in _fields(data, body):
            (_, name), (_, feature) = _fields(data, entry)
            ((kind, items),) = _fields(data, feature)
            features[data[slice(*name)].decode()] = kind, [span for _, span in _fields(data, items)]
    return features


def _feature(values: Feature) -> list[bytes]:
    if isinstance(values, list):
        return _field(BYTES, [piece for value in values for piece in (b'\n' + _varint(len(value)), value)])
    if values.dtype == np.float32:
        return _field(FLOATS, _field(1, [values.astype('<f4').tobytes()]))
    if values.min() >= 0 and values.max() < 128:  # Each is then its own one-byte varint.
        return _field(INTEGERS, _field(1, [values.astype(np.uint8).tobytes()]))
    return _field(INTEGERS, _field(1, [_varint(value % 2**64) for value in values.ravel().tolist()]))


def values(data: bytes, kind: int, spans: list[Span]) -> Feature:
    """Decodes one feature, given its kind and spans as `locate` returns them."""
    items = [data[start:stop] for start, stop in spans]
    if kind == BYTES:
        return items
    packed = b''.join(items)
    if kind == FLOATS:
        return np.frombuffer(packed, '<f4')
    if kind != INTEGERS:
        raise ValueError('a feature is of no known kind')
    if packed.isascii():
        return np.frombuffer(packed, np.uint8).astype(np.int64)
    numbers = []
    position = 0
    while position < len(packed):
        number, position = _read_varint(packed, position)
        numbers.append(number % 2**64)
    return np.array(numbers, np.uint64).view(np.int64)


def _field(number: int, pieces: list[bytes]) -> list[bytes]:
    """Returns a length-delimited field as pieces. They are joined only at the end, so frames are copied once."""
    return [bytes([number << 3 | 2]) + _varint(sum(map(len, pieces))), *pieces]


def _varint(value: int) -> bytes:
    out = bytearray()
    while value > 127:
        out.append(value & 127 | 128)
        value >>= 7
    out.append(value)
    return bytes(out)


def _fields(data: bytes, span: Span) -> Iterator[tuple[int, Span]]:
    """Yields the number and the span of each length-delimited field within `span`."""
    position, stop = span
    while position < stop:
        tag = data[position]
        length, start = _read_varint(data, position + 1)
        position = start + length
        if tag & 0x87 != 2 or position > stop:
            raise ValueError('a record is not a tf.train.Example')
        yield tag >> 3, (start, position)


def _read_varint(data: bytes, start: int) -> tuple[int, int]:
    """Returns the varint at `start`, and the position after it."""
    value = 0
    for count, byte in enumerate(data[start : start + 10]):
        value |= (byte & 127) << 7 * count
        if byte < 128:
            return value, start + count + 1
    raise ValueError('a number is cut short')
