"""Prints how many millions of weights a second the gguf package decodes, for kernel_benchmark."""

import functools
import time
import timeit

import gguf
import numpy as np

SHAPE = (32, 4096)  # As in kernel_benchmark.cpp.


def main() -> None:
    np.seterr(all="ignore")
    for kind in gguf.quants._type_traits:
        shape = gguf.quant_shape_to_byte_shape(SHAPE, kind)
        packed = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
        decode = functools.partial(gguf.dequantize, packed, kind)
        seconds = min(timeit.repeat(decode, timer=time.process_time, number=5, repeat=10)) / 5
        print(kind.name, SHAPE[0] * SHAPE[1] / seconds / 1e6)


if __name__ == "__main__":
    main()
