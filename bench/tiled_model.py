"""A PyTorch model and its loss as a graph over the model's own parameters."""

from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import nn
from torchvision.ops import FrozenBatchNorm2d

from tilespill import lowlevel
from tilespill.lowlevel import ConvOptions, PoolOptions, Value


class TiledModel(ABC):
    """Reads the model's parameters, and writes their `grad` and its running statistics."""

    def __init__(self, model: nn.Module, image: lowlevel.Array, *, training: bool) -> None:
        self._options = lowlevel.PassOptions(training=training)
        self._graph = graph = lowlevel.Graph()
        self._names = {module: name for name, module in model.named_modules()}
        self.loss = torch.zeros((), device=next(model.parameters()).device)

        x = graph.input("image")
        graph.bind(x, image)
        total = self._loss(model, x)
        gradient = torch.ones_like(self.loss) if training else None
        graph.bind(graph.name(total, "loss"), self.loss, gradient)

    def plan(self, context: lowlevel.Context) -> None:
        self._graph.plan(context, self._options)

    def step(self, context: lowlevel.Context) -> list[lowlevel.Summary]:
        """Returns the report of each pass."""
        if not self._options.training:
            self._graph.forward(context, self._options)
            return [context.summary()]
        with self._graph.forward(context, self._options, save=True) as tape:
            forward = context.summary()
            self._graph.backward(context, tape)
        return [forward, context.summary()]

    @abstractmethod
    def _loss(self, model: nn.Module, image: Value) -> Value: ...

    def _mean_square(self, x: Value) -> Value:
        return self._graph.mean(self._graph.multiply(x, x))

    def _through(self, x: Value, *modules: nn.Module) -> Value:
        for module in modules:
            x = self._graph.name(self._layer(x, module), self._names[module])
        return x

    def _layer(self, x: Value, module: Any) -> Value:
        graph = self._graph
        match module:
            case nn.Conv2d():
                weight, bias = self._parameters(module, "weight", "bias")
                options = ConvOptions(stride=module.stride, padding=module.padding)
                return graph.conv(x, weight, bias, options)
            case nn.BatchNorm2d() | FrozenBatchNorm2d():
                vectors = self._parameters(module, "weight", "bias", "running_mean", "running_var")
                frozen = isinstance(module, FrozenBatchNorm2d) or not module.training
                return graph.batch_norm(x, *vectors, epsilon=module.eps, frozen=frozen)
            case nn.Linear():
                weight, bias = self._parameters(module, "weight", "bias")
                return graph.linear(x, weight, bias)
            case nn.ReLU():
                return graph.relu(x)
            case nn.SiLU():
                return graph.silu(x)
            case nn.MaxPool2d():
                return graph.max_pool(x, _window(module))
            case nn.AvgPool2d():
                return graph.average_pool(x, _window(module))
        raise TypeError(f"no layer for {module}")

    def _parameters(self, module: nn.Module, *names: str) -> list[Any]:
        def parameter(name: str) -> Value | None:
            tensor = getattr(module, name)
            if tensor is None:
                return None
            if tensor.requires_grad and self._options.training:
                tensor.grad = torch.zeros_like(tensor)
            return self._graph.parameter(tensor, tensor.grad, name=f"{self._names[module]}.{name}")

        return [parameter(name) for name in names]


def _window(pool: nn.Module) -> PoolOptions:
    return PoolOptions(kernel=pool.kernel_size, stride=pool.stride, padding=pool.padding)
