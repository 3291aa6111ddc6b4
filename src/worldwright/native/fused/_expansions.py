"""Primitives that are written in terms of simpler ones. The C library's float32 functions would not vectorise."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import Primitive, jaxpr_as_fun

from worldwright.core.keys import key_from_bits, threefry
from worldwright.native.fused._graph import Shape, Unsupported

_LOG_2 = (0.693359375, math.log(2) - 0.693359375)  # the first part is short enough to multiply exactly
# Giles, "Approximating the erfinv function" (2011): for the centre and for the tails, from the highest power.
_ERF_INV = (
    (2.81022636e-08, -0.000200214257),
    (3.43273939e-07, 0.000100950558),
    (-3.5233877e-06, 0.00134934322),
    (-4.39150654e-06, -0.00367342844),
    (0.00021858087, 0.00573950773),
    (-0.00125372503, -0.0076224613),
    (-0.00417768164, 0.00943887047),
    (0.246640727, 1.00167406),
    (1.50140941, 2.83297682),
)


_TANH = (  # the ratio of these polynomials in x**2 is a minimax fit of tanh(x) / x up to 9, within 3e-8
    (1.34198263e-08, 2.06612655e-05, 0.00349899625, 0.133839804, 1.0),
    (7.80473111e-07, 0.000329103866, 0.025890207, 0.467173019, 1.0),
)
_fmuladd = Primitive("fmuladd")  # JAX has none, and only ever traces this one
_fmuladd.def_abstract_eval(lambda x, *_: x)


def expansion(name: str, params: dict[str, Any], inputs: Sequence[Any]) -> Callable[..., Any] | None:
    """A function of the primitive's inputs that gives its results, if it has one for these."""
    if name == "while":
        return functools.partial(_while_any, **params) if params["cond_jaxpr"].out_avals[0].shape else None
    if name == "pow" and inputs[0].dtype != inputs[1].dtype:
        return _power_of_integer
    if name in _IN_FLOAT32:
        return _IN_FLOAT32[name] if inputs[0].dtype == np.float32 else None
    if name.startswith("random_") and not jax.config.values.get("jax_threefry_partitionable", True):
        raise Unsupported("the older layout of random bits")
    if name not in _ALWAYS:
        return None
    function, *needed = _ALWAYS[name]
    return _given(function, *(params[key] for key in needed))


@functools.lru_cache(maxsize=1024)
def _given(function: Callable[..., Any], *params: Any) -> Callable[..., Any]:
    """The same object for the same parameters, so that JAX keeps its trace."""
    return functools.partial(function, *params)


def _polynomial(x: jax.Array, coefficients: Sequence[Any]) -> jax.Array:
    terms: list[Any] = [np.float32(c) if isinstance(c, int | float) else c for c in coefficients]
    return functools.reduce(lambda total, term: _fmuladd.bind(x, total, term), terms)


def _exp(x: jax.Array) -> jax.Array:
    x = lax.clamp(np.float32(-104), x, np.float32(89))
    n = lax.floor(x * math.log2(math.e) + 0.5)
    series = _polynomial(x - n * _LOG_2[0] - n * _LOG_2[1], [1 / math.factorial(k) for k in range(7, -1, -1)])
    half = (power := n.astype(np.int32)) >> 1  # 2**n itself may be out of range
    low, high = (lax.bitcast_convert_type((part + 127) << 23, np.float32) for part in (half, power - half))
    return series * low * high


def _log(x: jax.Array) -> jax.Array:
    bits = lax.bitcast_convert_type(x, np.int32)
    power = (bits - np.float32(math.sqrt(0.5)).view(np.int32)) >> 23
    mantissa, n = lax.bitcast_convert_type(bits - (power << 23), np.float32), power.astype(np.float32)
    s = (mantissa - 1) / (mantissa + 1)
    usual = s * _polynomial(s * s, [2 / 9, 2 / 7, 2 / 5, 2 / 3, 2]) + n * _LOG_2[1] + n * _LOG_2[0]
    tiny = np.finfo(np.float32).tiny  # XLA takes anything smaller for 0
    return jnp.where(abs(x) < tiny, -np.inf, jnp.where(x < 0, np.nan, jnp.where(x < np.inf, usual, x)))


def _tanh(x: jax.Array) -> jax.Array:
    one, inside = np.float32(1), lax.clamp(np.float32(-9), x, np.float32(9))
    above, below = (_polynomial(inside * inside, coefficients) for coefficients in _TANH)
    return lax.clamp(-one, inside * above / below, one)


def _erf_inv(x: jax.Array) -> jax.Array:
    central = (w := -_log((1 - x) * (1 + x))) < 5
    coefficients = [jnp.where(central, np.float32(a), np.float32(b)) for a, b in _ERF_INV]
    return x * jnp.where(abs(x) == 1, np.inf, _polynomial(jnp.where(central, w - 2.5, lax.sqrt(w) - 3), coefficients))


def _integer_pow(power: int, x: jax.Array) -> jax.Array:
    if power <= 1:
        return x if power == 1 else jnp.ones_like(x) if power == 0 else 1 / _integer_pow(-power, x)
    root = _integer_pow(power // 2, x)
    return root * root * x if power % 2 else root * root


def _power_of_integer(x: jax.Array, power: jax.Array) -> jax.Array:
    return lax.pow(x, power.astype(x.dtype))


def _counted(shape: Shape, key: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Threefry's two words for each key and each place in `shape`."""
    places = lax.iota(np.uint32, math.prod(shape)).reshape((1,) * key.ndim + shape)
    return threefry(key.reshape(key.shape + (1,) * len(shape)), places)


def _random_bits(width: int, shape: Shape, key: jax.Array) -> jax.Array:
    x, y = _counted(shape, key)
    return x.astype(np.uint64) << 32 | y.astype(np.uint64) if width == 64 else (x ^ y).astype(f"uint{width}")


def _fold_in(key: jax.Array, number: jax.Array) -> jax.Array:
    key, number = jnp.broadcast_arrays(key, number)
    return key_from_bits(jnp.stack(threefry(key, number), -1))


def _while_any(*inputs: Any, cond_nconsts: int, cond_jaxpr: Any, body_nconsts: int, body_jaxpr: Any) -> Any:
    """A loop under `vmap`, in which rows finish at different times."""
    for_cond, for_body = inputs[:cond_nconsts], inputs[cond_nconsts:][:body_nconsts]

    def going(carry: list[jax.Array]) -> jax.Array:
        return jaxpr_as_fun(cond_jaxpr)(*for_cond, *carry)[0]

    def step(carry: list[jax.Array]) -> list[jax.Array]:
        flags, pairs = going(carry), zip(jaxpr_as_fun(body_jaxpr)(*for_body, *carry), carry, strict=True)
        return [lax.select(lax.broadcast_in_dim(flags, old.shape, range(flags.ndim)), new, old) for new, old in pairs]

    return lax.while_loop(lambda carry: going(carry).any(), step, list(inputs[cond_nconsts + body_nconsts :]))


_IN_FLOAT32 = {"exp": _exp, "log": _log, "tanh": _tanh, "erf_inv": _erf_inv}
_ALWAYS: dict[str, tuple[Any, ...]] = {  # each function, and the parameters that it takes first
    "clamp": (lambda low, x, high: lax.min(lax.max(x, low), high),),
    "integer_pow": (_integer_pow, "y"),
    "logistic": (lambda x: 1 / (1 + lax.exp(-x)),),
    "one_minus_square": (lambda x: (1 - x) * (1 + x),),
    "random_bits": (_random_bits, "bit_width", "shape"),
    "random_fold_in": (_fold_in,),
    "random_split": (lambda shape, key: key_from_bits(jnp.stack(_counted(shape, key), -1)), "shape"),
    "rsqrt": (lambda x: 1 / lax.sqrt(x),),
    "square": (lambda x: x * x,),
}
