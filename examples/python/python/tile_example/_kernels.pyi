from typing import Protocol

class Tensor(Protocol):
    def __dlpack_device__(self) -> tuple[int, int]: ...

def register_torch(namespace: str) -> None: ...
def synchronize(tensor: Tensor) -> None: ...
def stubs() -> str: ...

def linear(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None,
    scale: float,
    activate: bool,
    y: Tensor,
) -> None:
    """
    `y = scale · x · wᵀ + bias`, and then its GELU if `activate` is set.
    """

def softmax(
    x: Tensor,
    y: Tensor,
) -> None:
    """
    `y = eˣ / sum(eˣ)`, over each row. A row that is all -inf gives zeros.
    """

def embedding(
    table: Tensor,
    tokens: Tensor,
    y: Tensor,
) -> None:
    """
    `y = table[tokens]`. A negative token gives zeros.
    """

def causal_forward(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    y: Tensor,
    logsumexp: Tensor,
) -> None:
    """
    [`full_attention`](super::full_attention()) or [`causal_attention`](super::causal_attention()), with each row's logsumexp.
    """

def causal_backward(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    y: Tensor,
    logsumexp: Tensor,
    dy: Tensor,
    dq: Tensor,
    dk: Tensor,
    dv: Tensor,
) -> None:
    """
    The gradients of [`attention_forward`](attention_forward()). The same call gives the same bits each time.
    """

def blend(
    x: Tensor,
    lambda_: int,
    average: Tensor,
) -> None:
    """
    Moves `average` towards `x` by one part in `lambda`.
    """
