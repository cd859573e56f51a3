"""Write small files of tensors with the formats' own libraries.

    python tools/make_weight_fixtures.py internal/weights/testdata

Unless it is named "codes", an array counts 0, 1, 2... in C order; a signed one counts from -3.
"""

import argparse
import math
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import numpy.typing as npt
import safetensors.torch
import torch

NUMPY_TYPES = ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]
SHAPES = [(), (7,), (9, 11), (2, 3, 4), (2, 3, 1, 4, 5)]


def counting(shape: tuple[int, ...], dtype: str) -> npt.NDArray[Any]:
    first = 0 if "u" in dtype else -3
    return np.asarray((np.arange(math.prod(shape)) + first).reshape(shape), dtype=dtype)


def write_numpy(folder: Path) -> None:
    arrays: dict[str, Any] = {}
    for dtype in NUMPY_TYPES:
        arrays[f"little_{dtype}"] = counting((9, 11), "<" + dtype)
        arrays[f"big_fortran_{dtype}"] = np.asfortranarray(counting((9, 11), ">" + dtype))
    for shape in SHAPES:
        arrays[f"rank{len(shape)}"] = counting(shape, "f4")
        arrays[f"fortran_rank{len(shape)}"] = counting(shape, "f4").copy(order="F")
    arrays["bool"] = counting((2,), "u1").astype(bool)
    arrays["empty"] = counting((0, 3), "f4")
    np.savez(folder / "stored.npz", **arrays)
    np.savez_compressed(folder / "compressed.npz", **arrays)
    for version in (1, 2, 3):
        with (folder / f"version{version}.npy").open("wb") as file:
            np.lib.format.write_array(file, counting((2, 3), "f4"), version=(version, 0))


def write_safetensors(folder: Path) -> None:
    tensors = {dtype: torch.from_numpy(counting((2, 3), dtype)) for dtype in NUMPY_TYPES}
    tensors["bf16"] = tensors["f4"].bfloat16()
    tensors["scalar"] = torch.from_numpy(counting((), "f4"))
    safetensors.torch.save_file(tensors, folder / "types.safetensors", {"format": "pt"})

    floats: dict[str, torch.Tensor] = {}
    for dtype in (torch.float8_e4m3fn, torch.float8_e5m2, torch.float8_e8m0fnu):
        codes = torch.arange(256).to(torch.uint8).view(dtype)
        floats |= {f"{dtype}.codes": codes, f"{dtype}.values": codes.float()}
    safetensors.torch.save_file(floats, folder / "fp8.safetensors")


def write_gguf(path: Path, tensors_per_shard: int = 0) -> None:
    writer = gguf.GGUFWriter(path, "test", split_max_tensors=tensors_per_shard)
    writer.add_string("text", " spaces stay \n")
    writer.add_array("texts", [" a", "", "\n"])
    writer.add_array("numbers", [1, -2])
    writer.add_array("nested", [[1.5], [2.5, 3.5]])
    writer.add_bool("bool", True)
    for name in ("uint8", "uint16", "uint32", "uint64", "float32", "float64"):
        getattr(writer, f"add_{name}")(name, 5)
    for name in ("int8", "int16", "int32", "int64"):
        getattr(writer, f"add_{name}")(name, -5)
    writer.add_tensor("vector", counting((7,), "f4"))
    writer.add_tensor("experts", counting((2, 3, 4), "f2"))
    writer.add_tensor("integers", counting((2, 3), "i4"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    folder = parser.parse_args().output
    (folder / "split").mkdir(parents=True, exist_ok=True)
    write_numpy(folder)
    write_safetensors(folder)
    write_gguf(folder / "whole.gguf")
    write_gguf(folder / "split" / "model.gguf", tensors_per_shard=1)


if __name__ == "__main__":
    main()
