import math

import pytest
import torch

from adpipe.connectome.models.networks import layers
from adpipe.connectome.models.networks.fused_attention import FusedAttention
from adpipe.connectome.models.networks.transformer_cnn import Fusion, TransformerCNN
from adpipe.connectome.models.registry import Shape
from adpipe.connectome.settings import TrainSettings


def test_the_paper_recipe_has_the_published_size_and_schedule():
    paper = TrainSettings.resolve(recipe="paper")
    shape = Shape(90, 6, (2,) * 50 + (1,) * 12)
    sizes = [sum(p.numel() for p in TransformerCNN(shape, paper, interaction=on).parameters()) for on in (True, False)]
    assert sizes == pytest.approx([879_000, 848_000], rel=0.01)
    assert (paper.learning_rate, paper.batch_size, paper.epochs) == (1e-3, 32, 50)


def test_cells_are_encoded_by_equations_13_and_14():
    encoding = layers.matrix_encoding(90, alpha=0.3, beta=0.7)
    i, k = 7, 20
    slow, slower = 10_000 ** (k / 90), 10_000 ** (2 * k / 90)
    j = 2 * k
    assert encoding[i, j] == pytest.approx(
        math.sin(i * j / slower + (i + j) / slow) + 0.3 * math.sin((i * i + j * j) / slower)
    )
    j = 2 * k + 1
    assert encoding[i, j] == pytest.approx(
        math.cos(i * j / slower + (i - j) / slow) + 0.7 * math.cos((i * i - j * j) / slower)
    )


def test_fusion_weighs_the_concatenation_against_the_interaction():
    fusion = Fusion(1, 1, share=0.25)
    fusion.w1.weight.data, fusion.w2.weight.data = torch.tensor([[1.0], [1]]), torch.tensor([[1.0], [-1]])
    assert fusion(torch.tensor([[2.0]]), torch.tensor([[4.0]])).tolist() == [[0.25 * 2 + 0.75 * 8, 0.25 * 4]]


@pytest.mark.parametrize("widths", [(), (1, 3)])
@pytest.mark.parametrize("switch", [{}, {"attention": False}, {"convolution": False}, {"interaction": False}])
def test_every_parameter_and_input_reaches_the_logits(widths, switch):
    network = TransformerCNN(Shape(10, 3, widths), TrainSettings(), **switch)
    matrices, clinical = torch.randn(4, 10, 10, requires_grad=True), torch.rand(4, sum(widths), requires_grad=True)
    network(matrices, clinical).square().sum().backward()
    assert all(tensor.grad.any() for tensor in [*network.parameters(), matrices, *[clinical] * bool(widths)])
    assert (network.attention(matrices) is None) == ("attention" in switch)


def test_attention_and_its_weights_are_torchs():
    ours, theirs = layers.SelfAttention(8, 2, 0), torch.nn.MultiheadAttention(8, 2, batch_first=True)
    theirs.in_proj_weight, theirs.in_proj_bias = ours.project_in.weight, ours.project_in.bias
    theirs.out_proj = ours.project_out
    tokens = torch.randn(3, 5, 8)
    mixed, weights = theirs(tokens, tokens, tokens, average_attn_weights=False)
    torch.testing.assert_close(ours(tokens), ours.norm(tokens + mixed))
    torch.testing.assert_close(ours.weights(tokens), weights)


def test_dropout_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    dropout, ones = layers.Dropout(0.3), torch.ones(25_001, 4)
    assert (dropout(ones) == 0).float().mean(dim=0).tolist() == pytest.approx([0.3] * 4, abs=0.01)
    assert dropout(ones).mean() == pytest.approx(1, abs=0.01)
    assert dropout.eval()(ones).equal(ones)


@pytest.mark.parametrize("size", [1, 8])
@pytest.mark.parametrize(("shape", "heads"), [((2, 7, 15), 3), ((1, 1, 1), 1), ((3, 90, 32), 2), ((2, 33, 70), 2)])
def test_the_fused_attention_has_torchs_values_and_gradients(shape, heads, size):
    torch.manual_seed(0)
    parts = (size * torch.randn(*shape[:2], 3, heads, shape[2] // heads)).requires_grad_()
    exact = parts.detach().double().requires_grad_()
    found = FusedAttention.apply(parts)
    expected = torch.nn.functional.scaled_dot_product_attention(*exact.transpose(1, 3).unbind(2)).transpose(1, 2)
    direction = torch.randn(found.shape)
    found.backward(direction)
    expected.backward(direction.double())
    # The scores' rounding errors grow with the square of the size, and are weights on the values.
    torch.testing.assert_close(found, expected.float(), atol=1e-5 * size**3, rtol=1e-4)
    torch.testing.assert_close(parts.grad, exact.grad.float(), atol=1e-5 * size**4, rtol=1e-4)


def test_the_fused_attention_hides_no_divergence_and_keeps_it_to_its_scan():
    parts = torch.ones(2, 20, 3, 2, 4)
    parts[1, 3, 1, 0, 0] = math.nan
    assert FusedAttention.apply(parts).isnan().all(dim=(1, 3)).tolist() == [[False, False], [True, False]]


def test_a_fused_network_is_the_same_function(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    network = TransformerCNN(Shape(19, 3, (1, 2)), TrainSettings()).eval()
    inputs = torch.randn(5, 19, 19), torch.randn(5, 3)
    expected = network(*inputs)
    layers.fuse(network)
    torch.testing.assert_close(network(*inputs), expected, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("shape", [(2, 7, 13), (1, 1, 1), (3, 90, 32)])
def test_the_fused_convolution_and_the_matrix_products_have_torchs_values_and_gradients(shape, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    torch.manual_seed(0)
    layer, inputs = layers.ConvFeedForward(3, shape[-1]), [torch.randn(shape, requires_grad=True) for _ in range(2)]
    direction = torch.randn(shape) / shape[1]

    def values_and_gradients(function):
        out = function(*inputs)
        return out, *torch.autograd.grad(out, [*inputs, *layer.parameters()], direction)

    expected, layer.fused = values_and_gradients(layer), True
    for function in (layer, layer.as_matrix_products):
        torch.testing.assert_close(values_and_gradients(function), expected, atol=1e-4, rtol=1e-4)
