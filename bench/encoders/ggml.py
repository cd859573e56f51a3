"""Time ggml_quantize_chunk on request. The only argument is the folder of a built ggml.

A request is a line of type id, rows, columns and importance length, then the weights and the
importance as float32. The reply is a line of nanoseconds and size, then the encoded bytes.
"""

import ctypes
import sys
import time
from pathlib import Path


def main() -> None:
    libraries = sorted(Path(sys.argv[1]).rglob("libggml-base.[sd][oy]*"))
    if not libraries:
        sys.exit(f"{sys.argv[1]} holds no shared libggml-base")
    quantize = ctypes.CDLL(str(libraries[0])).ggml_quantize_chunk
    pointer, count = ctypes.c_char_p, ctypes.c_int64
    quantize.argtypes = [ctypes.c_int, pointer, pointer, count, count, count, pointer]
    quantize.restype = ctypes.c_size_t

    requests, replies = sys.stdin.buffer, sys.stdout.buffer
    while line := requests.readline():
        type_id, rows, cols, importance_length = map(int, line.split())
        weights = requests.read(4 * rows * cols)
        importance = requests.read(4 * importance_length) or None
        encoded = ctypes.create_string_buffer(len(weights))
        # The first call for a type builds its tables.
        quantize(type_id, weights, encoded, 0, 1, cols, importance)
        start = time.perf_counter_ns()
        size = quantize(type_id, weights, encoded, 0, rows, cols, importance)
        elapsed = time.perf_counter_ns() - start
        replies.write(f"{elapsed} {size}\n".encode() + encoded.raw[:size])
        replies.flush()


if __name__ == "__main__":
    main()
