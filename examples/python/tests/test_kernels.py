"""The package against PyTorch and NumPy, on the CPU and on a card."""

import threading
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from tile_example import _kernels, attention, blend, embedding, linear, softmax, synchronize
from torch.testing import assert_close

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA card")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_cuda), pytest.param("side", marks=needs_cuda)])
def device(request):
    """Makes tensors on the CPU, on a card, or on a card with a side stream as the current one."""
    torch.manual_seed(0)
    with torch.device("cpu" if request.param == "cpu" else "cuda") as chosen:
        if request.param == "side":
            with torch.cuda.stream(torch.cuda.Stream()):
                yield chosen
        else:
            yield chosen


def whole(*shape, dtype=torch.float32):
    return torch.randint(-3, 4, shape).to(dtype)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_views_with_any_strides_are_read_and_written_in_place(device, dtype):
    w, bias = whole(19, 13, dtype=dtype), whole(38, dtype=dtype)[1::2]
    for x in [whole(7, 13), whole(13, 7).T, whole(9, 20)[1:8, 3:16], whole(1, 13).expand(7, 13)]:
        x = x if dtype == torch.float32 else x.to(dtype)
        frame = torch.full((21, 9), 77, dtype=dtype)
        expected = frame.clone()
        expected[1:20, 2:9] = (2 * F.linear(x, w) + bias).T
        linear(x, w, bias, 2, False, frame[1:20, 2:9].T)
        assert torch.equal(frame, expected)


def test_keywords_choose_a_variant(device):
    x, w, y = torch.randn(5, 8), torch.nn.Parameter(torch.randn(3, 8)), torch.empty(5, 3)
    linear(x, w, y=y, activate=True, scale=0.5)
    assert_close(y, F.gelu(0.5 * F.linear(x, w)))
    average = torch.tensor([0.0, 8.0])
    blend(torch.tensor([4.0, 0.0]), average=average, lambda_=4)
    assert average.tolist() == [1.0, 6.0]


def test_empty_tensors(device):
    y = torch.ones(2, 3)
    linear(torch.empty(2, 0), torch.empty(3, 0), None, 1, False, y)
    assert torch.equal(y, torch.zeros(2, 3))
    softmax(torch.empty(0, 4), torch.empty(0, 4))


def test_numpy_arrays_serve_too():
    x, y = np.asfortranarray(np.arange(12, dtype=np.float32).reshape(3, 4) ** 0.5), np.zeros((3, 4), np.float32)
    softmax(x, y)
    np.testing.assert_allclose(y, np.exp(x) / np.exp(x).sum(1, keepdims=True), rtol=1e-6)
    x.flags.writeable = False
    mixed = torch.empty(3, 4)
    softmax(x, mixed)
    assert mixed.tolist() == y.tolist()
    with pytest.raises(ValueError, match="`y` of kernel `softmax` .* read-only"):
        softmax(y, x)
    with pytest.raises(ValueError, match="`x` of kernel `softmax` .* backwards"):
        softmax(x[::-1], y)
    with pytest.raises(ValueError, match="`x` of kernel `softmax` .* no place for f32"):
        softmax(np.frombuffer(bytes(49), np.float32, offset=1).reshape(3, 4), y)


@pytest.mark.parametrize(
    ("change", "kind", "message"),
    [
        (lambda given: {"x": given["x"].double()}, TypeError, "`x` .* it is f64, and must be f32 or f16 or bf16"),
        (lambda given: {"w": given["w"].half()}, TypeError, "`w` .* it is f16, and must be f32$"),
        (lambda given: {"w": given["w"].short()}, TypeError, "`w` .* no element type"),
        (lambda given: {"w": [1.0]}, TypeError, "`w` .* list is no DLPack tensor"),
        (lambda given: {"w": given["w"].to("meta")}, ValueError, "`w` "),
        (lambda given: {"w": given["w"].to_sparse()}, ValueError, "`w` "),
        (lambda given: {"w": None}, TypeError, "needs `w`"),
        (lambda given: {"weight": 1}, TypeError, "no parameter `weight`"),
        (lambda given: {"scale": "2"}, TypeError, "`scale` "),
        (lambda given: {"activate": 1.5}, TypeError, "`activate` "),
        (lambda given: {"w": given["w"][:, :3]}, ValueError, "4 in `x` but 3 in `w`"),
        (lambda given: {"bias": given["w"]}, ValueError, "`bias` must have 1 axes"),
        (lambda given: {"x": given["y"].T}, ValueError, "`y` .* share memory with `x`"),
        (lambda given: {"bias": given["y"][3]}, ValueError, "`y` .* share memory with `bias`"),
        (lambda given: {"y": given["y"][:1].expand(4, 4)}, ValueError, "`y` .* overlaps itself"),
    ],
)
def test_a_wrong_argument_is_named_and_nothing_is_written(device, change, kind, message):
    given = {"x": torch.ones(4, 4), "w": torch.ones(4, 4), "scale": 1, "activate": False, "y": torch.zeros(4, 4)}
    with pytest.raises(kind, match=message):
        linear(**given | change(given))
    assert not given["y"].any()


def test_a_number_must_fit_its_type(device):
    with pytest.raises(ValueError, match="`lambda_` .* 4294967298 does not fit in i32"):
        blend(torch.ones(2), 2**32 + 2, torch.ones(2))
    with pytest.raises(TypeError, match="`lambda_` "):
        blend(torch.ones(2), 2.5, torch.ones(2))


def test_parts_of_one_tensor_are_told_apart(device):
    both = torch.randn(5, 12)
    softmax(both[:, :6], both[:, 6:])
    assert_close(both[:, 6:], both[:, :6].softmax(1))


@needs_cuda
def test_tensors_must_share_a_device():
    with pytest.raises(ValueError, match="`y` .* on the CPU, and `x` is on stream"):
        softmax(torch.ones(2, 2, device="cuda"), torch.ones(2, 2))


def test_a_bad_index_is_raised_once(device):
    table, y = torch.randn(4, 3), torch.empty(2, 3)
    with pytest.raises(IndexError, match="`tokens`"):
        embedding(table, torch.tensor([1, 4]), y)
        synchronize(y)
    embedding(table, torch.tensor([1, 3]), y)
    synchronize(y)
    assert torch.equal(y, table[[1, 3]])


def test_threads_may_call_at_once():
    inputs, outputs = torch.randn(4, 50, 70), torch.zeros(4, 50, 70)
    threads = [threading.Thread(target=softmax, args=pair) for pair in zip(inputs, outputs, strict=True)]
    for step in ("start", "join"):
        for thread in threads:
            getattr(thread, step)()
    assert_close(outputs, inputs.softmax(2))


def test_an_operator_obeys_pytorchs_rules(device):
    arguments = (torch.randn(5, 8), torch.randn(3, 8), None, 0.5, True, torch.empty(5, 3))
    assert set(torch.library.opcheck(torch.ops.tile_example.linear.default, arguments).values()) == {"SUCCESS"}


def test_autograd_notices_that_an_operator_wrote_what_it_saved(device):
    x, saved = torch.ones(2, requires_grad=True), torch.ones(2)
    loss = (x * saved).sum()
    torch.ops.tile_example.blend(torch.zeros(2), 2, saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with torch.inference_mode():
        average = torch.ones(2)
        torch.ops.tile_example.blend(torch.zeros(2), 2, average)
    assert average.tolist() == [0.5, 0.5]


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 2e-5), (torch.bfloat16, 5e-2)])
def test_attention_and_its_gradients_match_pytorchs(device, compiled, dtype, tolerance):
    # `fullgraph` makes any break in the graph an error.
    ours = torch.compile(attention, fullgraph=True, dynamic=True) if compiled else attention
    for tokens in (37, 70):
        leaves = [torch.randn(2, tokens, heads, 16, dtype=dtype).requires_grad_() for heads in (6, 2, 2)]
        exact = [leaf.detach().double().requires_grad_() for leaf in leaves]
        y = ours(*(leaf.transpose(1, 2) for leaf in leaves))
        heads = (leaf.transpose(1, 2) for leaf in exact)
        expected = F.scaled_dot_product_attention(*heads, is_causal=True, enable_gqa=True)
        dy = torch.randn_like(y)
        found = (y, *torch.autograd.grad(y, leaves, dy))
        expected = (expected, *torch.autograd.grad(expected, exact, dy.double()))
        assert_close(found, expected, rtol=tolerance, atol=tolerance, check_dtype=False)


@needs_cuda
def test_a_call_is_captured_in_a_cuda_graph():
    x, y, graph = torch.zeros(8, 100, device="cuda"), torch.zeros(8, 100, device="cuda"), torch.cuda.CUDAGraph()
    softmax(x, y)  # A capture cannot compile.
    with torch.cuda.graph(graph):
        softmax(x, y)
    x.normal_()
    graph.replay()
    assert_close(y, x.softmax(1))


def test_the_stubs_are_those_of_the_module():
    assert Path(_kernels.__file__).with_name("_kernels.pyi").read_text() == _kernels.stubs()
