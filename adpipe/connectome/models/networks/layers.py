"""The parts of Transformer_CNN. Tokens are ``(batch, tokens, width)`` throughout."""

import torch
from torch import Tensor, nn
from torch.nn import functional

# The compiled layers use one thread.
_MOST_THREADS_OUTRUN = 2


def sinusoidal_encoding(n_positions: int, width: int) -> Tensor:
    """Equation 12."""
    position, dimension = torch.arange(n_positions).double()[:, None], torch.arange(width).double()
    angle = position / 10_000 ** (2 * dimension / width)
    return torch.where(dimension % 2 == 0, angle.sin(), angle.cos()).float()


def matrix_encoding(n_regions: int, alpha: float, beta: float) -> Tensor:
    """Equations 13 and 14, a value for each cell. A row is a token, so column ``j`` is dimension 2k or 2k + 1."""
    i, j = torch.arange(n_regions).double()[:, None], torch.arange(n_regions).double()
    slow = 10_000 ** (j // 2 / n_regions)
    slower = slow**2
    even = (i * j / slower + (i + j) / slow).sin() + alpha * ((i**2 + j**2) / slower).sin()
    odd = (i * j / slower + (i - j) / slow).cos() + beta * ((i**2 - j**2) / slower).cos()
    return torch.where(j % 2 == 0, even, odd).float()


class Dropout(nn.Dropout):
    """On a CPU, draws four masks from each 64-bit random number, where torch spends a double on each."""

    def forward(self, values: Tensor) -> Tensor:
        if not (self.training and self.p and values.is_cpu):
            return super().forward(values)
        words = torch.empty((values.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
        draws = words.view(torch.int16)[: values.numel()].view(values.shape).float()
        return values * draws.ge_(self.p * 2**16 - 2**15).div_(1 - self.p)


class Fusable(nn.Module):
    """A layer with a compiled form for CPUs that is twice as fast, once numba has started."""

    fused = False

    def fuses(self, tokens: Tensor) -> bool:
        # Other CPUs have no masked loads.
        is_x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
        is_alone = torch.get_num_threads() <= _MOST_THREADS_OUTRUN
        return self.fused and is_x86 and is_alone and tokens.is_cpu and tokens.dtype == torch.float32


def fuse(network: nn.Module) -> None:
    for layer in network.modules():
        if isinstance(layer, Fusable):
            layer.fused = True


class SelfAttention(Fusable):
    """Multi-head attention with a residual connection, then normalisation and dropout."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.project_in = nn.Linear(width, 3 * width)
        self.project_out = nn.Linear(width, width)
        self.norm = nn.LayerNorm(width)
        self.dropout = Dropout(dropout)

    def _parts(self, tokens: Tensor) -> Tensor:
        return self.project_in(tokens).unflatten(-1, (3, self.heads, -1))

    def _queries_keys_values(self, tokens: Tensor) -> list[Tensor]:
        return [part.transpose(1, 2) for part in self._parts(tokens).unbind(2)]

    def forward(self, tokens: Tensor) -> Tensor:
        if self.fuses(tokens):
            from adpipe.connectome.models.networks.fused_attention import FusedAttention

            mixed = FusedAttention.apply(self._parts(tokens))
        else:
            queries, keys, values = self._queries_keys_values(tokens)
            mixed = functional.scaled_dot_product_attention(queries, keys, values).transpose(1, 2)
        return self.dropout(self.norm(tokens + self.project_out(mixed.flatten(2))))

    def weights(self, tokens: Tensor) -> Tensor:
        """``(batch, heads, attending token, attended token)``."""
        queries, keys, _ = self._queries_keys_values(tokens)
        return (queries @ keys.mT / queries.shape[-1] ** 0.5).softmax(-1)


class ConvFeedForward(Fusable):
    """Equation 15: a block's input and its attended tokens are the two channels of a tokens × width image."""

    shifts: Tensor

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.expand = nn.Conv2d(2, channels, 3, padding=1)
        # The normalisation that follows would cancel a bias.
        self.reduce = nn.Conv2d(channels, 1, 3, padding=1, bias=False)
        # `row @ shifts[s]` holds at each place the value that column s of a kernel meets there.
        shifts = functional.pad(torch.eye(width), (1, 1)).unfold(1, width, 1).transpose(0, 1)
        self.register_buffer("shifts", shifts.contiguous(), persistent=False)

    def forward(self, tokens: Tensor, attended: Tensor) -> Tensor:
        if not tokens.is_cpu:
            return self.as_matrix_products(tokens, attended)
        if self.fuses(tokens):
            from adpipe.connectome.models.networks.fused_conv import FusedConv

            images = torch.stack([tokens, attended], dim=1)
            return FusedConv.apply(images, self.expand.weight, self.expand.bias, self.reduce.weight)
        channels_last = torch.stack([tokens, attended], dim=-1).permute(0, 3, 1, 2)
        return self.reduce(self.expand(channels_last).relu_()).squeeze(1)

    def as_matrix_products(self, tokens: Tensor, attended: Tensor) -> Tensor:
        """The same function for a GPU, whose convolutions have little to work with in so few channels.

        Along a token, a kernel's row is a banded matrix. The three rows meet a token's two neighbours and itself.
        """
        assert self.expand.bias is not None
        width = tokens.shape[-1]
        expand = torch.einsum("cirs,svw->cwriv", self.expand.weight, self.shifts).reshape(-1, 6 * width)
        reduce = torch.einsum("crs,svw->rwcv", self.reduce.weight[0], self.shifts).reshape(3 * width, -1)
        bias = self.expand.bias[:, None].expand(-1, width).flatten()
        both = functional.pad(torch.cat([tokens, attended], dim=-1), (0, 0, 1, 1))
        hidden = functional.linear(torch.cat([both[:, :-2], both[:, 1:-1], both[:, 2:]], dim=-1), expand, bias).relu()
        above, level, below = functional.pad(functional.linear(hidden, reduce), (0, 0, 1, 1)).chunk(3, dim=-1)
        return above[:, :-2] + level[:, 1:-1] + below[:, 2:]


class DenseFeedForward(nn.Sequential):
    def __init__(self, width: int) -> None:
        super().__init__(nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width))

    def forward(self, tokens: Tensor, attended: Tensor) -> Tensor:  # type: ignore[override]
        return super().forward(attended)


class Block(nn.Module):
    def __init__(self, width: int, heads: int, dropout: float, n_attention: int, feed_forward: nn.Module) -> None:
        super().__init__()
        self.attention = nn.Sequential(*(SelfAttention(width, heads, dropout) for _ in range(n_attention)))
        self.feed_forward = feed_forward
        self.norm = nn.LayerNorm(width)

    def forward(self, tokens: Tensor) -> Tensor:
        attended = self.attention(tokens)
        return self.norm(attended + self.feed_forward(tokens, attended))
