"""``ConvFeedForward`` for a CPU: convolution, ReLU and convolution, an image at a time.

With so few channels, torch's convolutions wait on memory. Here the hidden channels never leave the cache, and the
backward pass computes them again. A plane is an image with a border of zeros, flattened, so that a 3 × 3 kernel is
nine shifted views of one array.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from adpipe._utils.arrays import FloatArray
from adpipe._utils.compiled import kernel, kernel_for

_INPUTS = "f4[:, :, ::1], f4[:, :, ::1], f4[::1], f4[:, ::1], f4[::1], intp"


@kernel
def _add_correlation(out: FloatArray, plane: FloatArray, k: FloatArray, stride: int) -> None:
    inner, top, middle, bottom = out[stride + 1 : -stride - 1], plane, plane[stride:], plane[2 * stride :]
    k0, k1, k2, k3, k4, k5, k6, k7, k8 = k
    for i in range(len(inner)):
        inner[i] += (
            (k0 * top[i] + k1 * top[i + 1] + k2 * top[i + 2])
            + (k3 * middle[i] + k4 * middle[i + 1] + k5 * middle[i + 2])
            + (k6 * bottom[i] + k7 * bottom[i + 1] + k8 * bottom[i + 2])
        )


@kernel
def _add_kernel_gradient(d_k: FloatArray, plane: FloatArray, gradient: FloatArray, stride: int) -> None:
    inner, top, middle, bottom = gradient[stride + 1 : -stride - 1], plane, plane[stride:], plane[2 * stride :]
    k0 = k1 = k2 = k3 = k4 = k5 = k6 = k7 = k8 = np.float32(0)
    for i in range(len(inner)):
        g = inner[i]
        k0, k1, k2 = k0 + g * top[i], k1 + g * top[i + 1], k2 + g * top[i + 2]
        k3, k4, k5 = k3 + g * middle[i], k4 + g * middle[i + 1], k5 + g * middle[i + 2]
        k6, k7, k8 = k6 + g * bottom[i], k7 + g * bottom[i + 1], k8 + g * bottom[i + 2]
    d_k += np.array((k0, k1, k2, k3, k4, k5, k6, k7, k8))


@kernel
def _hidden(
    out: FloatArray, image: FloatArray, kernels: FloatArray, bias: float, inside: FloatArray, stride: int
) -> None:
    out.fill(bias)
    for channel in range(len(image)):
        _add_correlation(out, image[channel], kernels[channel], stride)
    for i in range(len(out)):
        out[i] = max(out[i], np.float32(0)) * inside[i]


@kernel_for(f"({_INPUTS}, f4[:, ::1])")
def _forward(
    images: FloatArray,
    expand: FloatArray,
    bias: FloatArray,
    reduce: FloatArray,
    inside: FloatArray,
    stride: int,
    out: FloatArray,
) -> None:
    hidden = np.empty_like(inside)
    for number in range(len(images)):
        for channel in range(len(expand)):
            _hidden(hidden, images[number], expand[channel], bias[channel], inside, stride)
            _add_correlation(out[number], hidden, reduce[channel], stride)


@kernel_for(f"({_INPUTS}, f4[:, ::1], Tuple((f4[:, :, ::1], f4[:, :, ::1], f4[::1], f4[:, ::1])))")
def _backward(
    images: FloatArray, expand: FloatArray, bias: FloatArray, reduce: FloatArray, inside: FloatArray, stride: int,
    d_out: FloatArray, gradients: tuple[FloatArray, FloatArray, FloatArray, FloatArray],
) -> None:  # fmt: skip
    d_images, d_expand, d_bias, d_reduce = gradients
    hidden, d_hidden = np.empty_like(inside), np.empty_like(inside)
    for number in range(len(images)):
        for channel in range(len(expand)):
            _hidden(hidden, images[number], expand[channel], bias[channel], inside, stride)
            _add_kernel_gradient(d_reduce[channel], hidden, d_out[number], stride)
            d_hidden.fill(0)
            _add_correlation(d_hidden, d_out[number], reduce[channel, ::-1], stride)
            total = np.float32(0)
            for i in range(len(hidden)):
                d_hidden[i] *= np.float32(hidden[i] > 0)
                total += d_hidden[i]
            d_bias[channel] += total
            for source in range(images.shape[1]):
                _add_kernel_gradient(d_expand[channel, source], images[number, source], d_hidden, stride)
                _add_correlation(d_images[number, source], d_hidden, expand[channel, source, ::-1], stride)


def _planes(images: Tensor) -> FloatArray:
    return torch.nn.functional.pad(images.detach(), (1, 1, 1, 1)).flatten(-2).numpy()


def _images(planes: FloatArray, stride: int) -> Tensor:
    return torch.from_numpy(planes).unflatten(-1, (-1, stride))[..., 1:-1, 1:-1]


class FusedConv(torch.autograd.Function):
    """``(batch, channels, height, width)`` to ``(batch, height, width)``."""

    @staticmethod
    def forward(ctx: Any, images: Tensor, expand: Tensor, bias: Tensor, reduce: Tensor) -> Tensor:
        first, shift, second = (tensor.detach().numpy() for tensor in (expand.flatten(2), bias, reduce[0].flatten(1)))
        inside, stride = _planes(torch.ones(images.shape[2:])), images.shape[3] + 2
        ctx.inputs = inputs = (_planes(images), first, shift, second, inside, stride)
        out = np.zeros((len(images), len(inside)), np.float32)
        _forward(*inputs, out)
        return _images(out, stride)

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor, ...]:
        images, expand, bias, reduce, inside, stride = ctx.inputs
        gradients = np.zeros_like(images), np.zeros_like(expand), np.zeros_like(bias), np.zeros_like(reduce)
        _backward(images, expand, bias, reduce, inside, stride, _planes(d_out), gradients)
        d_expand, d_bias, d_reduce = map(torch.from_numpy, gradients[1:])
        return _images(gradients[0], stride), d_expand.unflatten(2, (3, 3)), d_bias, d_reduce.view(1, -1, 3, 3)
