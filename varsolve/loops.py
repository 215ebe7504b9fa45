"""Compiled loops over arcs. They share a file because numba's cache misses edits made in another.

A stencil loop works on strips of `STRIP` consecutive cells of a flattened mesh, which the compiler keeps in vector
registers; indices are unsigned so that it need not allow for negative ones. Callers pad the arrays so that every
strip plus every offset is in range. From strip n, a loop visits the offsets[k] with k in the ranges spans[n]. No loop
holds the GIL.
"""

from typing import Any

import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba import carray, njit, types, uint64
from numba.core import cgutils
from numba.extending import intrinsic

STRIP = 32
RAMP_DEGREE = 9
TANGENT = 0.125  # how far the ramp's tangent is a guide

Array = np.ndarray
_loop = njit(cache=True, nogil=True, fastmath=True, error_model="numpy")


@intrinsic
def _scratch(context: Any, like: Any) -> Any:
    """Point to one strip on the stack, of the type of `like`. Unlike an array it cannot alias, which is 3× faster."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.alloca_once(builder, context.get_data_type(like.dtype), size=STRIP)

    return types.CPointer(like.dtype)(like), generate


def _strip_and_copies(context: Any, builder: Any, kind: Any, x: Any, start: Any, value: Any) -> tuple[Any, Any]:
    """Emit the vectors x[start : start + STRIP] and (value, …, value), for an array of this numba type."""
    strip, data = ir.VectorType(value.type, STRIP), context.make_array(kind)(context, builder, x).data
    copies = strip(ir.Undefined)
    for lane in range(STRIP):
        copies = builder.insert_element(copies, value, ir.IntType(32)(lane))
    return builder.load(builder.bitcast(builder.gep(data, [start]), strip.as_pointer()), align=1), copies


@intrinsic
def _add_strip(context: Any, total: Any, x: Any, start: Any, weight: Any) -> Any:
    """Add weight·x[start : start + STRIP] to a scratch strip. LLVM would unroll so short a loop, not vectorise it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        product = builder.fmul(*_strip_and_copies(context, builder, x, *arguments[1:]))
        target = builder.bitcast(arguments[0], product.type.as_pointer())
        builder.store(builder.fadd(builder.load(target, align=1), product), target, align=1)

    return types.void(total, x, start, x.dtype), generate


@intrinsic
def lanes_below(context: Any, x: Any, start: Any, bound: Any) -> Any:
    """Return the word whose bits say where x[start : start + STRIP] < bound."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        compare = builder.fcmp_ordered if isinstance(x.dtype, types.Float) else builder.icmp_signed
        return builder.bitcast(compare("<", *_strip_and_copies(context, builder, x, *arguments)), ir.IntType(STRIP))

    return types.uint32(x, start, x.dtype), generate


@njit(inline="always")
def ramp_and_slope(y: float, real: Any) -> tuple[float, float]:
    """Return f(y) in [0, 1] and f′(y)/4.5, where f(−y) = 1 − f(y) = ½·max(1 − y, 0)⁹ for y ≥ 0."""
    q = max(real(1) - abs(y), real(0))
    q2 = q * q
    q4 = q2 * q2
    slope = q4 * q4
    tail = real(0.5) * slope * q
    return (real(1) - tail if y > 0 else tail), slope


@_loop
def ramp(y: Array) -> Array:
    """Return f(y) in float64."""
    out = np.empty(len(y))
    for k in range(len(y)):
        out[k] = ramp_and_slope(y[k], np.float64)[0]
    return out


@njit(cache=True, nogil=True, fastmath={"contract"})  # no reordering, so that equal balls have equal sums
def stencil_sum(strips: Array, spans: Array, offsets: Array, weights: Array, x: Array, out: Array) -> None:
    """Write Σ_k weights[k]·x[i + offsets[k]] to out[i]."""
    strip = _scratch(out)
    total = carray(strip, STRIP)
    for n, start in enumerate(strips):
        for lane in range(STRIP):
            total[lane] = 0
        for run in range(spans.shape[1]):
            for k in range(uint64(spans[n, run, 0]), uint64(spans[n, run, 1])):
                _add_strip(strip, x, start + offsets[k], weights[k])
        for lane in range(STRIP):
            out[uint64(start) + uint64(lane)] = total[lane]


@_loop
def stencil_flow(
    strips: Array,
    spans: Array,
    offsets: Array,
    weights: Array,
    here: Array,
    there: Array,
    mass: Array,
    flow: Array,
    slope: Array,
) -> None:
    """Write Σ_k weights[k]·mass[j]·f(here[i] + there[j]), j = i + offsets[k], to flow[i], and its derivative too."""
    real = flow.dtype.type
    own, total, derivative = carray(_scratch(flow), STRIP), carray(_scratch(flow), STRIP), carray(_scratch(flow), STRIP)
    for n, start in enumerate(strips):
        for lane in range(STRIP):
            own[lane], total[lane], derivative[lane] = here[uint64(start) + uint64(lane)], 0, 0
        for run in range(spans.shape[1]):
            for k in range(uint64(spans[n, run, 0]), uint64(spans[n, run, 1])):
                j, weight = uint64(start + offsets[k]), weights[k]
                for lane in range(STRIP):
                    value, steepness = ramp_and_slope(own[lane] + there[j + uint64(lane)], real)
                    capacity = weight * mass[j + uint64(lane)]
                    total[lane] += capacity * value
                    derivative[lane] += capacity * steepness
        for lane in range(STRIP):
            flow[uint64(start) + uint64(lane)] = total[lane]
            slope[uint64(start) + uint64(lane)] = derivative[lane] * real(RAMP_DEGREE / 2)


@njit(inline="always")
def _idle(here: Array, i: int, there: Array, j: int) -> bool:
    """Whether here + there is negative in every lane of the strips at i and j."""
    busy = False
    for lane in range(STRIP):
        busy |= here[uint64(i) + uint64(lane)] + there[uint64(j) + uint64(lane)] >= 0
    return not busy


@_loop
def stencil_trim(strips: Array, spans: Array, offsets: Array, here: Array, there: Array) -> None:
    """Shrink each range in spans[n] from both ends, while here[i] + there[i + offsets[k]] < 0 in all of strip n."""
    for n, start in enumerate(strips):
        for run in range(spans.shape[1]):
            first, stop = spans[n, run, 0], spans[n, run, 1]
            while first < stop and _idle(here, start, there, start + offsets[first]):
                first += 1
            while first < stop and _idle(here, start, there, start + offsets[stop - 1]):
                stop -= 1
            spans[n, run, 0], spans[n, run, 1] = first, stop


@_loop
def sparse_flow(
    indptr: Array, indices: Array, weights: Array, here: Array, there: Array, mass: Array, flow: Array, slope: Array
) -> None:
    """As `stencil_flow`, for the rows of a CSR matrix."""
    for i in range(len(flow)):
        total = derivative = 0.0
        for k in range(indptr[i], indptr[i + 1]):
            value, steepness = ramp_and_slope(np.float64(here[i]) + there[indices[k]], np.float64)
            total += weights[k] * mass[indices[k]] * value
            derivative += weights[k] * mass[indices[k]] * steepness
        flow[i], slope[i] = total, derivative * (RAMP_DEGREE / 2)


@_loop
def stencil_increments(
    order: Array, starts: Array, stops: Array, line: Array, mass: Array, t: Array, out: Array
) -> None:
    """Add the sites of `order` one by one to the sums t, and write each one's rise in Σ mass·min(t, 1) to `out`.

    Site j adds consecutive pieces of `line` to t[j + starts[r] : j + stops[r]] for each run r.
    """
    for n in range(len(order)):
        rise, k = 0.0, uint64(0)
        for run in range(len(starts)):
            i, size = uint64(order[n] + starts[run]), uint64(stops[run] - starts[run])
            for step in range(size):
                before = t[i + step]
                t[i + step] = before + line[k + step]
                rise += mass[i + step] * min(line[k + step], max(1.0 - before, 0.0))
            k += size
        out[n] = rise


@_loop
def newton_step(
    x: Array, excess: Array, slope: Array, scale: Array, shape: tuple[float, float, float], reach: float
) -> None:
    """Move x towards excess = scale·κ·sinh(x/s), where `excess` falls at the rate `slope`; shape = (κ, s, ω).

    The step is cut off at ±`reach`, and over-relaxed by ω when it is small.
    """
    real = x.dtype.type
    kappa, width, omega = real(shape[0]), real(shape[1]), real(shape[2])
    for i in range(len(x)):
        # (1 + z/64)^64 serves for exp(z): any steep odd function would do, and this one vectorises.
        base = real(1) + abs(x[i]) / (real(64) * width)
        power = base
        for _ in range(6):
            power *= power
        power = min(power, real(1e12))
        half = real(0.5) * scale[i] * kappa
        margin = half * (power - real(1) / power)
        rate = slope[i] + half * (power + real(1) / power) / (base * width) + real(1e-30)
        step = min(max((excess[i] - (margin if x[i] > 0 else -margin)) / rate, real(-reach)), real(reach))
        x[i] += step + omega * min(max(step, real(-0.025)), real(0.025))
