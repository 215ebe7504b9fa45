"""Discs in the plane, exactly: a uniform kernel cannot tell apart the points of a face of their arrangement.

Each circle is cut into segments where others cross it. Every disc has a random code, so a running sum around a circle
names the face on either side of each segment, and Green's theorem gives a face's area from the segments around it.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from varsolve.discretize.balls import Balls, spans
from varsolve.sites import Faces

NOISE = 1e-14  # the share of a disc that is lost in rounding
_OPENING = 1e-11  # the most by which the edge of a face may fail to close, over ε
_ARCS_PER_PAIR = 4  # the cost of two circles that cross, or of one circle's quarters
_QUARTERS = np.linspace(-np.pi, np.pi, 5)  # circles are cut here too, so that the ends of segments span a face's box


class _Stretches(NamedTuple):
    """From the angle `angle[0]` up to `angle[1]`, within ±π, the `circle` lies in the `disc`, or is its edge."""

    circle: np.ndarray
    disc: np.ndarray
    angle: np.ndarray


def faces(balls: Balls, most: float) -> tuple[sparse.csr_array, Faces] | None:
    """Return each disc's share of the contested faces; or None, if those are about `most` or more, or are blurred."""
    if not (crossings := _crossings(balls, most)):
        return None
    z, eps, rivalled = balls.points[:, 0] + 1j * balls.points[:, 1], balls.ball.eps, crossings[2]
    stretches = _stretches(z, eps, *crossings)
    code = np.random.default_rng(0).integers(2**64, size=balls.n, dtype=np.uint64).view(np.int64) * rivalled
    order = _by_circle_and_angle(stretches)
    angle, circle = stretches.angle.take(order), stretches.circle.take(order, mode="wrap")

    def sums(value: np.ndarray) -> np.ndarray:
        """Return Σ value over the discs that hold the outer and the inner side of each segment, shape (segments, 2)."""
        step = value.take(stretches.disc)
        inner = np.concatenate([step, -step]).take(order).cumsum(dtype=value.dtype)[:-1]
        return np.stack([inner - value.take(circle[:-1]), inner], axis=1)

    zero, one = (sums(present) > 0 for present in (balls.mass > 0).astype(np.int32))
    side = np.flatnonzero(zero & one & (np.diff(angle) > 0)[:, None])
    key, face = np.unique(sums(code).take(side), return_inverse=True)

    # A side runs with its face on the left: an inner one anticlockwise. The longest side stands for its face.
    segment, inner = side >> 1, side & 1
    start, stop, own = angle.take(segment + 1 - inner), angle.take(segment + inner), circle.take(segment)
    turn, tail = stop - start, _direction(start)
    chord, length, chief = _direction(stop) - tail, abs(turn), _longest(face, abs(turn), len(key))
    centre = z.take(own)
    offset = (centre - z.take(own.take(chief)).take(face)) / eps
    share = np.bincount(face, turn + offset.real * chord.imag - offset.imag * chord.real) / (2 * np.pi)
    if any(abs(np.bincount(face, x)).max(initial=0) > _OPENING for x in (chord.real, chord.imag)):
        return None
    low, high = _bounds(face, centre + eps * tail, len(key))
    chief = np.sort(chief[share > NOISE])
    kept, normal = face[chief], _direction(start[chief] + turn[chief] / 2)
    depth = np.pi * share[kept] / np.bincount(face, length)[kept]  # the area over the perimeter
    rim, inward = centre[chief] + eps * normal, -eps * np.copysign(depth, turn[chief]) * normal
    sites = Faces(*balls.layout, code, key[kept], low[kept], high[kept], _plane(rim), _plane(inward))
    return _shares(balls, stretches, order, side[chief], share[kept]), sites


def _crossings(balls: Balls, most: float) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """Return the pairs of circles that cross, among those that meet the other class, and the mask of those.

    Return None if they would make more than about `most` shares.
    """
    X, width, (zero, one) = balls.points, 2 * balls.ball.eps, balls.mass > 0
    if _ARCS_PER_PAIR * balls.n**2 / 2 > most:  # so first foretell the pairs, from the atoms in squares of that width
        crowd = np.unique(np.floor(X / width) @ [1, np.pi], return_counts=True)[1]
        if _ARCS_PER_PAIR * np.pi / 2 * (crowd @ (crowd - 1)) > most:
            return None
    i, j = KDTree(X, balanced_tree=False).query_pairs(width, output_type="ndarray").T.astype(np.int32)
    opposed, rivalled = (zero[i] & one[j]) | (one[i] & zero[j]), zero & one
    rivalled[i[opposed]] = rivalled[j[opposed]] = True
    pairs = np.compress(rivalled[i] & rivalled[j], [i, j], axis=1)
    crossed = np.bincount(pairs.ravel())  # a circle that k others cross adds k faces, each in about k/4 discs
    arcs = max(crossed @ crossed / 4, _ARCS_PER_PAIR * (pairs.shape[1] + rivalled.sum()))
    return (pairs[0], pairs[1], rivalled) if arcs <= most else None


def _stretches(z: np.ndarray, eps: float, i: np.ndarray, j: np.ndarray, rivalled: np.ndarray) -> _Stretches:
    """Return the stretches of the `rivalled` circles around the points z, of which i[k] and j[k] cross."""
    shift, own = z.take(j) - z.take(i), np.flatnonzero(rivalled).astype(np.int32)
    half, middle = np.arccos(np.minimum(abs(shift) / (2 * eps), 1)), np.angle(shift)
    angle = np.stack([middle - half, middle + half])
    angle = np.concatenate([angle, angle - np.copysign(np.pi, middle)], axis=1)  # the same, as the other circle sees it
    circle, disc = np.concatenate([i, j]), np.concatenate([j, i])
    past = np.flatnonzero((angle[0] < -np.pi) | (angle[1] > np.pi))  # these go on from the other end
    rest = angle[:, past] - np.copysign(2 * np.pi, angle[0, past])
    quarters = np.stack([_QUARTERS[:-1], _QUARTERS[1:]]).repeat(len(own), axis=1)
    circle, disc = (np.concatenate([x, x[past], own, own, own, own]) for x in (circle, disc))
    return _Stretches(circle, disc, np.concatenate([angle, rest, quarters], axis=1).clip(-np.pi, np.pi))


def _by_circle_and_angle(stretches: _Stretches) -> np.ndarray:
    """Return the order of the stretches' ends. Two plain sorts are several times as fast as `lexsort`."""
    order = np.argsort(stretches.angle, axis=None)
    circle = stretches.circle.take(order, mode="wrap").astype(np.int64)
    return order.take(np.sort(circle << 32 | np.arange(len(order))) & (2**32 - 1))


def _shares(
    balls: Balls, stretches: _Stretches, order: np.ndarray, side: np.ndarray, share: np.ndarray
) -> sparse.csr_array:
    """Return the matrix, atoms × faces, for faces that have these sides, in increasing order, and these shares."""
    before = np.empty(len(order), np.int32)  # the number of faces before each end of a stretch
    before[order] = np.bincount((side >> 1) + 1, minlength=len(order)).cumsum()
    start, stop = before.reshape(2, -1)
    by_disc = np.flatnonzero(stop > start)
    by_disc = by_disc.take(np.argsort((stretches.disc[by_disc].astype(np.int64) << 32) + start[by_disc]))
    start, count, disc = start[by_disc], (stop - start)[by_disc], stretches.disc[by_disc]
    face = spans(start, count)
    outside = (stretches.circle[by_disc] == disc).repeat(count) & (side & 1 == 0).take(face)
    indptr = np.concatenate([[0], np.bincount(disc, count, balls.n).cumsum()]).astype(np.int32)
    shares = sparse.csr_array((share.take(face) * ~outside, face, indptr), (balls.n, len(side)))
    shares.eliminate_zeros()
    return shares


def _longest(face: np.ndarray, length: np.ndarray, count: int) -> np.ndarray:
    """Return the longest side of each face."""
    most, chief = np.zeros(count), np.empty(count, np.intp)
    np.maximum.at(most, face, length)
    longest = np.flatnonzero(length == most.take(face))
    chief[face[longest]] = longest
    return chief


def _bounds(face: np.ndarray, corner: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the box around the corners of each face."""
    low, high = np.full((2, count), np.inf), np.full((2, count), -np.inf)
    for axis, x in enumerate((corner.real, corner.imag)):
        np.minimum.at(low[axis], face, x)
        np.maximum.at(high[axis], face, x)
    return low.T, high.T


def _direction(angle: np.ndarray) -> np.ndarray:
    return np.exp(1j * angle)


def _plane(z: np.ndarray) -> np.ndarray:
    return z.view(float).reshape(-1, 2)
