"""Serves pickled calls on standard input. It runs in the environment that has Paddle."""

import os
import pickle
import sys
import traceback

REPLIES = os.fdopen(os.dup(1), "wb")
os.dup2(2, 1)  # Paddle prints.

import paddle  # noqa: E402
from paddle import nn  # noqa: E402


def save(path, arrays, protocol=4):
    paddle.save(arrays, path, protocol=protocol)


def load(path):
    return {name: tensor.numpy() for name, tensor in paddle.load(path).items()}


def load_every(path, name, step):
    return paddle.load(path, return_numpy=True)[name][::step].copy()


def save_checkpoint(path, arrays, protocol):
    weights = {name: paddle.to_tensor(array) for name, array in arrays.items()}
    paddle.save({"model": weights, "epoch": 3}, path, protocol=protocol)


def save_bfloat16(path, array):
    paddle.save({"x": paddle.to_tensor(array).astype("bfloat16")}, path)


def load_as_float32(path):
    loaded = paddle.load(path)
    return {
        name: (str(each.dtype), each.astype("float32").numpy()) for name, each in loaded.items()
    }


class Network(nn.Layer):
    """Every matrix is square, so only the output shows a wrong orientation."""

    def __init__(self, table):
        super().__init__()
        self.table_name = table
        self.add_sublayer(table, nn.Embedding(8, 8))
        self.first = nn.Linear(8, 8)
        self.norm = nn.BatchNorm1D(8)
        self.conv = nn.Conv1D(8, 8, 1)
        self.second = nn.Linear(8, 8, bias_attr=False)

    def forward(self, ids):
        hidden = self.norm(paddle.tanh(self.first(getattr(self, self.table_name)(ids))))
        return self.second(self.conv(hidden.unsqueeze(-1)).squeeze(-1))


def random_network(table):
    paddle.seed(1)
    network = Network(table)
    for tensor in network.state_dict().values():
        tensor.set_value(paddle.rand(tensor.shape) + 0.1)
    network.eval()
    return network


def save_network(path, table, protocol):
    network = random_network(table)
    paddle.save(network.state_dict(), path, protocol=protocol)
    return network(paddle.arange(8)).numpy()


def run_network(path, table):
    network = random_network(table)
    missing, _ = network.set_state_dict(paddle.load(path))
    assert not missing, missing
    return network(paddle.arange(8)).numpy()


def export_network(path):
    network = random_network("table")
    paddle.jit.save(network, path, input_spec=[paddle.static.InputSpec([8], "int64")])
    return {tensor.name: tensor.numpy() for tensor in network.state_dict().values()}


def lora_changes(path):
    """What each pair of layers makes of every unit input, as a PyTorch weight with flat rows."""
    state, changes = paddle.load(path), {}
    for stem in {name.rsplit(".", 2)[0] for name in state}:
        down, up = state[f"{stem}.down.weight"], state[f"{stem}.up.weight"]
        if down.ndim == 2:
            apply, inputs = nn.functional.linear, paddle.eye(down.shape[0])
        else:
            apply, inputs = (
                nn.functional.conv2d,
                paddle.eye(down[0].size).reshape([-1, *down.shape[1:]]),
            )
        changes[stem] = apply(apply(inputs, down), up).flatten(1).numpy().T.copy()
    return changes


while sys.stdin.buffer.peek(1):
    function, arguments = pickle.load(sys.stdin.buffer)
    try:
        reply = (None, globals()[function](*arguments))
    except Exception:
        reply = (traceback.format_exc(), None)
    pickle.dump(reply, REPLIES)
    REPLIES.flush()
