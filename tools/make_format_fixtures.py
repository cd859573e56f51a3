"""Write what the formats' reference implementations make of one small matrix.

Usage: python tools/make_format_fixtures.py codecs/testdata/references.npz
Needs torch, numpy, ml_dtypes, torchao, bitsandbytes and hqq.

The array "weights" is the input. Every other array is named for a format, with "-" for ":",
and holds the input after a round trip through that format.
"""

import sys

import bitsandbytes.functional as bnb
import ml_dtypes
import numpy as np
import torch
from hqq.core.quantize import BaseQuantizeConfig, Quantizer
from torchao.prototype.mx_formats import constants, mx_tensor, nvfp4_tensor
from torchao.quantization import quant_primitives as affine

ROWS, COLUMNS = 4, 256
LARGEST = {ml_dtypes.float8_e4m3fn: 448, ml_dtypes.float8_e5m2: 57344}


def make_weights() -> torch.Tensor:
    """Rows of several scales with heavy tails, one as coarse as bf16 so that ties occur."""
    random = np.random.default_rng(7)
    values = random.standard_t(5, (ROWS, COLUMNS)) * [[0.02], [0.1], [0.7], [0.003]]
    weights = torch.from_numpy(values).float()
    weights[1] = weights[1].bfloat16().float()
    return weights


def fp8(weights: torch.Tensor, dtype: type, rows: int, columns: int) -> torch.Tensor:
    tiles = weights.numpy().reshape(ROWS // rows, rows, COLUMNS // columns, columns)
    largest = np.float32(LARGEST[dtype])
    scales = np.abs(tiles).max(axis=(1, 3), keepdims=True) / largest
    elements = np.clip(tiles / scales, -largest, largest).astype(dtype)
    return torch.from_numpy(elements.astype(np.float32) * scales).reshape(weights.shape)


def microscaled(weights: torch.Tensor, dtype: torch.dtype | str) -> torch.Tensor:
    return torch.as_tensor(mx_tensor.MXTensor.to_mx(weights, dtype, 32).dequantize(torch.float32))


def nvfp4(weights: torch.Tensor) -> torch.Tensor:
    unit = nvfp4_tensor.per_tensor_amax_to_scale(weights.abs().max())
    stored = nvfp4_tensor.NVFP4Tensor.to_nvfp4(weights, per_tensor_scale=unit)
    return torch.as_tensor(stored.dequantize(torch.float32))


def nf4(weights: torch.Tensor, double: bool) -> torch.Tensor:
    codes, state = bnb.quantize_4bit(
        weights, blocksize=64, quant_type="nf4", compress_statistics=double
    )
    return torch.as_tensor(bnb.dequantize_4bit(codes, state))


def hqq(weights: torch.Tensor, bits: int) -> torch.Tensor:
    settings = BaseQuantizeConfig(nbits=bits)["weight_quant_params"]
    codes, meta = Quantizer.quantize(weights, device="cpu", bitpack=False, **settings)
    # A model keeps both in f16.
    zeros, scales = meta["zero"].half().float(), meta["scale"].half().float()
    return torch.as_tensor(((codes - zeros) * scales).reshape(weights.shape))


def linear(
    weights: torch.Tensor, bits: int, group: int, mapping: affine.MappingType
) -> torch.Tensor:
    block, limits = (1, group), (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)
    scale, zero = affine.choose_qparams_affine(weights, mapping, block, torch.int8, *limits)
    codes = affine.quantize_affine(weights, block, scale, zero, torch.int8, *limits)
    return torch.as_tensor(affine.dequantize_affine(codes, block, scale, zero, torch.int8, *limits))


def main(path: str) -> None:
    weights = make_weights()
    e4m3 = ml_dtypes.float8_e4m3fn
    arrays = {
        "weights": weights,
        "fp8_e4m3": fp8(weights, e4m3, 1, COLUMNS),
        "fp8_e4m3-tensor": fp8(weights, e4m3, ROWS, COLUMNS),
        "fp8_e4m3-g32": fp8(weights, e4m3, 1, 32),
        "fp8_e4m3-b2": fp8(weights, e4m3, 2, 2),
        "fp8_e5m2": fp8(weights, ml_dtypes.float8_e5m2, 1, COLUMNS),
        "mxfp4_e2m1": microscaled(weights, torch.float4_e2m1fn_x2),
        "mxfp6_e2m3": microscaled(weights, constants.DTYPE_FP6_E2M3),
        "mxfp6_e3m2": microscaled(weights, constants.DTYPE_FP6_E3M2),
        "mxfp8_e4m3": microscaled(weights, torch.float8_e4m3fn),
        "mxfp8_e5m2": microscaled(weights, torch.float8_e5m2),
        "nvfp4-tensor": nvfp4(weights),
        "nf4": nf4(weights, double=False),
        "nf4-double": nf4(weights, double=True),
        "int4-g32-asym-f32": linear(weights, 4, 32, affine.MappingType.ASYMMETRIC),
        "int3-g64-full-f32": linear(weights, 3, 64, affine.MappingType.SYMMETRIC),
        **{f"hqq{bits}": hqq(weights, bits) for bits in (1, 2, 3, 4, 8)},
    }
    np.savez_compressed(
        path, allow_pickle=False, **{name: array.numpy() for name, array in arrays.items()}
    )


if __name__ == "__main__":
    main(sys.argv[1])
