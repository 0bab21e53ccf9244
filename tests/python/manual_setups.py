"""What the manual's snippets assume, by their section. One that is not here must stand alone."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Setup:
    before: str = ""
    after: str = ""  # checks what the snippet has done
    smaller: dict = field(default_factory=dict)  # text of the snippet, and what is run in its place
    on_ranks: bool = False

    def shrunk(self, code):
        for large, small in self.smaller.items():
            assert large in code, f"the snippet no longer has {large}"
            code = code.replace(large, small)
        return code


# A C snippet with no main() goes into this one, which has the check() of docs/c.md.
C_FRAME = """
#include <stdio.h>
#include <stdlib.h>
%(includes)s

#define die(message) (fputs(message, stderr), exit(EXIT_FAILURE))
#define expect(truth) ((truth) ? (void)0 : die(#truth))
#define check(status) ((status) == TS_OK ? (void)0 : die(ts_error_message()))
#define ones(...) ones_of(sizeof (int64_t[]){ __VA_ARGS__ } / 8, (int64_t[]){ __VA_ARGS__ })
#define first(tensor) (*(float *)(tensor).data)

static inline ts_tensor ones_of(int32_t rank, const int64_t *shape)
{
    int64_t count = 1;
    for (int axis = 0; axis < rank; axis++)
        count *= shape[axis];
    float *data = malloc(count * sizeof *data);
    while (count--)
        data[count] = 1;
    ts_tensor tensor = TS_TENSOR_INIT;
    check(ts_tensor_describe(data, TS_FLOAT32, rank, shape, TS_CHANNELS_FIRST, &tensor));
    return tensor;
}

int main(int argc, char **argv)
{
(void)argc, (void)argv;
%(before)s
%(code)s
%(after)s
}
"""
CONTEXT = "ts_context *context; check(ts_context_create(NULL, &context));\n"

C = {
    "README.md#from-c": Setup(
        "ts_tensor x = ones(1, 2, 8, 8), w = ones(4, 2, 3, 3), y = ones(1, 4, 6, 6);",
        "expect(first(y) == 18);",
    ),
    "docs/c.md#training-a-network": Setup(
        CONTEXT
        + """
        const uint64_t steps = 2;
        ts_tensor images[] = { ones(1, 2, 8, 8), ones(1, 2, 6, 10) };
        ts_tensor w = ones(4, 2, 3, 3), w_gradient = ones(4, 2, 3, 3);
        ts_tensor loss = ones_of(0, NULL), one = ones_of(0, NULL);
        """,
        "expect(first(loss) == 18 * 18 && first(w_gradient) == 2 * 18 / 4);",
    ),
    "docs/clusters.md#in-c": Setup(
        """
        const int64_t shape[] = { 1, 1, 64, 8 };
        ts_tensor w = ones(1, 1, 64, 8), y = ones(1, 1, 1, 1);
        #define read_rows(begin, end) (expect(end - begin == 32), ones(end - begin, 8).data)
        #define train(context, x) check(ts_conv_forward(context, NULL, x, &w, NULL, &y))
        """,
        "expect(first(y) == 64 * 8);",
        on_ranks=True,
    ),
    "docs/sparse.md#sparse-convolution": Setup(
        CONTEXT
        + """
        ts_graph *g;
        check(ts_graph_create(&g));
        int32_t neighbours[2][4] = { { 0, 5, 5, 5 }, { 0, 5, 5, 6 } };
        ts_tensor coordinates = TS_TENSOR_INIT;
        check(ts_tensor_describe(neighbours, TS_INT32, 2, (int64_t[]){ 2, 4 }, 0, &coordinates));
        ts_tensor features = ones(2, 3), weight = ones(4, 3, 3, 3, 3), output = ones(2, 4);
        """,
        "expect(first(output) == 2 * 3);",
    ),
}

NETWORK = """
import torch
model = torch.nn.Sequential(
    torch.nn.Conv2d(3, 8, 3, padding=1), torch.nn.ReLU(), torch.nn.Conv2d(8, 4, 3, padding=1)
)
huge_batch = batch = image = torch.randn(1, 3, 96, 64)
target, labels = torch.randn(1, 4, 96, 64), torch.randint(4, (1, 96, 64))
criterion = torch.nn.MSELoss()
"""
SMALL_BUDGET = "import torch, tilespill; tilespill.configure(device_memory='128KiB')\n"
TILED = "assert tilespill.report().to_dict()['tiles'] > 1\n"
TRAINED = "assert all(each.grad is not None for each in model.parameters())\n"
LOWLEVEL = "import numpy as np; from tilespill import lowlevel as ts\n"

PYTHON = {
    "README.md#tilespill": Setup(NETWORK, TILED + TRAINED, {"2GiB": "128KiB"}),
    "docs/clusters.md#in-pytorch": Setup(
        SMALL_BUDGET + "torch.manual_seed(0)" + NETWORK,
        TRAINED
        + """
stage = tilespill.report().to_dict()["passes"][0]["stages"][0]
assert stage["slab"] != stage["shape"]
""",
        on_ranks=True,
    ),
    "docs/data.md#shared-data-sets": Setup(
        """
import numpy as np
epochs, batches = 2, []
def load_recordings(): return [np.ones((3, frames, 25, 2), np.float32) for frames in (302, 303)]
def load_labels(): return [np.arange(frames) for frames in (302, 303)]
def train_on(x, y): batches.append((*x.shape, *y.shape))
""",
        "assert batches == [(7, 3, 300, 25, 2, 7)] * 2",
        {'"cuda"': '"cpu"'},
    ),
    "docs/errors.md#one-step-does-not-fit": Setup(
        NETWORK
        + SMALL_BUDGET
        + """
batch, target = torch.randn(64, 3, 8, 8), torch.randn(64, 4, 8, 8)
def loss_of_each_sample(y, target): return (y - target).square().mean((1, 2, 3))
""",
        "assert losses.shape == (64,)",
    ),
    "docs/errors.md#each-process-holds-the-data": Setup(
        """
import numpy as np, tilespill
arrays = [np.zeros((3, 301))]
np.save("train.npy", arrays)
""",
        "assert (clips.shape, len(windows)) == ((1, 3, 301), 2)",
    ),
    "docs/lowlevel.md#the-c-api-from-python": Setup(
        after="assert dw.min() > 0", smaller={"1024": "64"}
    ),
    "docs/lowlevel.md#graphs": Setup(LOWLEVEL, "assert loss > 0", {"512, 700": "32, 50"}),
    "docs/lowlevel.md#sparse-layers": Setup(LOWLEVEL, "assert y.any()", {"100_000": "1000"}),
    "docs/lowlevel.md#custom-operations": Setup(
        LOWLEVEL,
        """
x = np.arange(40_000, dtype=np.float32).reshape(1, 2, -1) % 7
dx, y = np.empty_like(x), np.empty_like(x[..., 1:])
with ts.Context(device_memory="64KiB") as context, ts.Graph() as graph:
    graph.bind(graph.custom(difference, [graph.parameter(x, dx)]), y, np.ones_like(y))
    graph.backward(context, graph.forward(context, save=True))
    assert context.summary().tiles > 1
assert (y == np.diff(x)).all() and dx[0, 0].tolist() == [-1] + [0] * 19_998 + [1]
""",
    ),
    "docs/pytorch.md#the-pytorch-guide": Setup(
        after=TILED + TRAINED, smaller={"1024": "96", "64MiB": "16MiB"}
    ),
    "docs/pytorch.md#where-tensors-lie": Setup(NETWORK + SMALL_BUDGET, TILED),
    "docs/pytorch.md#before-a-long-run": Setup(NETWORK + "import tilespill"),
    "docs/pytorch.md#when-an-operation-is-not-tiled": Setup(
        SMALL_BUDGET + "head, points, targets = torch.nn.Linear(3, 3), *torch.randn(2, 256, 16, 3)",
        TILED + "assert head.weight.grad is not None",
    ),
    "docs/spconv.md#in-place-of-spconv": Setup(
        after=TILED + TRAINED + "assert y.features.shape == (len(indices), 20)",
        smaller={"100_000": "10_000", "8MiB": "2MiB"},
    ),
    "docs/spconv.md#checkpoints": Setup(
        """
import tilespill.spconv as spconv, tilespill.spconv.v1 as v1
model, state_dict = spconv.SubMConv3d(3, 3, 3), v1.SubMConv3d(3, 3, 3).state_dict()
""",
        "assert model.weight.equal(state_dict['weight'].movedim(-1, 0))",
    ),
    "docs/watch.md#the-memory-watch": Setup(
        """
import warnings
warnings.simplefilter("ignore")
""",
        "assert [finding.kind for finding in w.findings] == ['graph']",
    ),
}
