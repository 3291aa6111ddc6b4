"""The networks that agents share. Each handles one example, and every leaf is an array."""

import math
from collections.abc import Sequence
from typing import Protocol

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from worldwright.agents.networks.features import Features
from worldwright.agents.types import Array, OwnNetwork
from worldwright.core.errors import UsageError
from worldwright.core.fingerprint import Static
from worldwright.core.naming import stored
from worldwright.core.trees import is_key

_ACTIVATIONS = {"tanh": jnp.tanh, "relu": jax.nn.relu}
_HIDDEN_GAIN = math.sqrt(2)
_IMAGE_FEATURES = 128
_SMALLEST_FEATURE_MAP = 8


def orthogonal(rng: np.random.Generator, inputs: int, outputs: int, gain: float) -> np.ndarray:
    """float32[inputs, outputs] with orthonormal rows or columns, times `gain` (Saxe et al., 2014)."""
    q, r = np.linalg.qr(rng.standard_normal((max(inputs, outputs), min(inputs, outputs))))
    q = q * np.sign(np.diag(r))
    return np.ascontiguousarray(gain * (q if inputs >= outputs else q.T), np.float32)


@stored("weight", "bias")
class Dense(eqx.Module):
    """An affine layer."""

    weight: Array  # float[inputs, outputs]
    bias: Array  # float[outputs]

    def __init__(self, inputs: int, outputs: int, rng: np.random.Generator, gain: float = _HIDDEN_GAIN) -> None:
        self.weight, self.bias = orthogonal(rng, inputs, outputs, gain), np.zeros(outputs, np.float32)

    def __call__(self, x: jax.Array) -> jax.Array:
        return x @ self.weight + self.bias


@stored("convolutions", "dense")
class ImageEncoder(eqx.Module):
    """Strided convolutions until the picture is small, then one dense layer."""

    convolutions: tuple[Dense, ...]  # each maps a square patch to channels
    dense: Dense
    strides: tuple[int, ...] = eqx.field(static=True)

    def __init__(self, shape: tuple[int, ...], rng: np.random.Generator) -> None:
        height, width, channels = shape
        convolutions: list[Dense] = []
        strides: list[int] = []
        while not strides or min(height, width) > _SMALLEST_FEATURE_MAP:
            stride, wider = 4 if not strides and min(height, width) >= 48 else 2, 32 if strides else 16
            convolutions.append(Dense((2 * stride) ** 2 * channels, wider, rng))
            strides.append(stride)
            height, width, channels = math.ceil(height / stride) - 1, math.ceil(width / stride) - 1, wider
        self.convolutions, self.strides = tuple(convolutions), tuple(strides)
        self.dense = Dense(height * width * channels, _IMAGE_FEATURES, rng)

    def __call__(self, image: jax.Array) -> jax.Array:
        for convolution, stride in zip(self.convolutions, self.strides, strict=True):
            image = jax.nn.relu(convolution(_patches(image, stride)))
        return jax.nn.relu(self.dense(image.ravel()))


def _patches(image: jax.Array, stride: int) -> jax.Array:
    """Square patches of side 2 * stride (im2col). A convolution as a matrix product has a fast gradient on CPUs."""
    image = jnp.pad(image, [(0, -image.shape[0] % stride), (0, -image.shape[1] % stride), (0, 0)])
    rows, columns = image.shape[0] // stride, image.shape[1] // stride
    tiles = image.reshape(rows, stride, columns, -1).swapaxes(1, 2).reshape(rows, columns, -1)
    return jnp.concatenate([tiles[:-1, :-1], tiles[:-1, 1:], tiles[1:, :-1], tiles[1:, 1:]], axis=-1)


@stored("encoders", "layers")
class Torso(eqx.Module):
    """Image encoders and an MLP, from an observation's features to float[size]."""

    encoders: tuple[ImageEncoder, ...]
    layers: tuple[Dense, ...]
    activation: str = eqx.field(static=True)
    size: int = eqx.field(static=True)

    def __init__(self, shapes: Features, hidden: Sequence[int], activation: str, rng: np.random.Generator) -> None:
        self.encoders = tuple(ImageEncoder(image.shape, rng) for image in shapes.images)
        sizes = [shapes.measurements.size + shapes.indicators.size + _IMAGE_FEATURES * len(shapes.images), *hidden]
        self.layers = tuple(Dense(sizes[i], sizes[i + 1], rng) for i in range(len(hidden)))
        self.activation, self.size = activation, sizes[-1]

    def __call__(self, features: Features) -> jax.Array:
        seen = [encode(picture) for encode, picture in zip(self.encoders, features.float_images(), strict=True)]
        x = jnp.concatenate([features.vector(), *seen])
        for layer in self.layers:
            x = _ACTIVATIONS[self.activation](layer(x))
        return x


@stored("weights")
class OwnTorso(eqx.Module):
    """A user's Equinox network in the place of `Torso`. Its floating-point arrays are trained."""

    weights: dict[str, Array]
    static: Static = eqx.field(static=True)  # such as the activation functions that Equinox keeps as leaves
    size: int = eqx.field(static=True)

    def __init__(self, shapes: Features, network: OwnNetwork | None, rng: np.random.Generator) -> None:
        if not isinstance(network, eqx.Module) and callable(network):
            network = network(jax.random.key(rng.integers(2**31)))
        if not isinstance(network, eqx.Module) or not callable(network):
            raise UsageError("`network` must be an Equinox module, or a function from a random key to one.")
        named, structure = jax.tree.flatten_with_path(network)
        leaves = {jax.tree_util.keystr(path, simple=True, separator="."): leaf for path, leaf in named}
        self.weights = {name: np.array(x) for name, x in leaves.items() if eqx.is_inexact_array(x) and not is_key(x)}
        self.static = Static((structure, {name: None if name in self.weights else x for name, x in leaves.items()}))
        try:
            self.size = jax.eval_shape(lambda features: _apply(self.weights, self.static, features), shapes).size
        except Exception as error:
            given = jax.tree.map(lambda x: x.shape, jax.eval_shape(_own_input, shapes))
            raise UsageError(f"`network` must map an input of shape {given} to one array, but: {error}") from error

    def __call__(self, features: Features) -> jax.Array:
        return _apply(self.weights, self.static, features)


def _apply(weights: dict[str, Array], static: Static, features: Features) -> jax.Array:
    structure, leaves = static.value
    return jnp.ravel(structure.unflatten((leaves | weights).values())(_own_input(features)))


def _own_input(features: Features) -> jax.Array | tuple[jax.Array, ...]:
    parts = [features.vector()] * bool(features.vector().size) + features.float_images()
    return parts[0] if len(parts) == 1 else tuple(parts)


def new_torso(
    shapes: Features, hidden: Sequence[int], activation: str, network: OwnNetwork | None, rng: np.random.Generator
) -> Torso | OwnTorso:
    """The user's network if there is one, or else ours."""
    return Torso(shapes, hidden, activation, rng) if network is None else OwnTorso(shapes, network, rng)


class Encoder(Protocol):
    """Any torso: it maps one observation's features to float[size]."""

    @property
    def size(self) -> int: ...

    def __call__(self, features: Features) -> jax.Array: ...


@stored("torso", "head")
class Network(eqx.Module):
    """A torso followed by a linear head."""

    torso: Encoder
    head: Dense

    def __init__(self, torso: Encoder, outputs: int, gain: float, rng: np.random.Generator) -> None:
        self.torso, self.head = torso, Dense(torso.size, outputs, rng, gain)

    def __call__(self, features: Features) -> jax.Array:
        return self.head(self.torso(features))
