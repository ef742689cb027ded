"""Recognising a montage of several fields by its contour, which is a union of equal circles.

A notch or a shadow also bends the contour of a single field, but does not add a second circle that
is filled with retina. A stretched field is told apart because one ellipse fits it better.
"""

import cv2
import numpy as np

from aptos.base.arrays import Array
from aptos.imaging.ellipse import fit_ellipse

MONTAGE_REASON = "a montage of several fields: grade the single photographs that it was made from"
# Residuals are in pixels of the thumbnail. Points beyond this residual are outliers.
MAX_RESIDUAL = 1.0
POINT_COUNT = 240
# Candidate circles start from runs of this many consecutive points.
RUN_LENGTHS = (12, 20, 40)
# The field radii that are tried, as fractions of the contour's longer side, and the tolerance.
MAX_FIELD_RADIUS, RADIUS_TOLERANCE = 0.45, 0.12
FIELD_RADII = np.geomspace(0.13, 0.4, 12)
# In field radii: the shortest visible arc, and the least distance from a centre to another one
# and to the contour, which the camera may have clipped.
MIN_ARC_LENGTH, MIN_CENTRE_DISTANCE, MIN_CENTRE_DEPTH = 0.5, 0.3, 0.6
# Errors are mean truncated residuals. The circles' error must be below a limit and a multiple of
# the ellipse's. That multiple exceeds 1 because an ellipse also fits two clipped fields in a row.
MAX_CIRCLES_ERROR, MAX_ERROR_RATIO = 0.6, 1.15
# Rounding to whole pixels causes this much error, so such an ellipse is a single field.
MIN_ELLIPSE_ERROR = 0.13


def is_montage(contour: Array) -> bool:
    """Return whether two or more equal circles explain `contour` as well as one ellipse does."""
    low, high = contour.min(axis=0), contour.max(axis=0)
    extent = float((high - low).max())
    smoothed = np.mean([np.roll(contour, shift, axis=0) for shift in range(-2, 3)], axis=0)
    points = smoothed[:: max(1, len(contour) // POINT_COUNT)]
    arc_points = points[_find_arc_points(points, low, high)]
    if len(arc_points) < POINT_COUNT / 8:
        return False
    ellipse_error = _compute_ellipse_error(arc_points, (low + high) / 2, extent / 2)
    if ellipse_error < MIN_ELLIPSE_ERROR:
        return False
    max_error = min(MAX_CIRCLES_ERROR, MAX_ERROR_RATIO * ellipse_error)
    circles = _propose_circles(arc_points, contour, extent)
    spacing = cv2.arcLength(points.astype(np.float32), True) / len(points)
    for radius in FIELD_RADII * extent:
        candidates = circles[np.abs(circles[:, 2] / radius - 1) < RADIUS_TOLERANCE]
        fields = _select_fields(candidates, arc_points, MIN_ARC_LENGTH * radius / spacing)
        if len(fields) > 1:
            residuals = _compute_residuals(np.array(fields), arc_points).min(axis=0)
            if np.minimum(residuals, MAX_RESIDUAL).mean() < max_error:
                return True
    return False


def _find_arc_points(points: Array, low: Array, high: Array) -> Array:
    """Return a mask without the horizontal and vertical runs where the camera clips a field."""
    windows = np.array([np.roll(points, shift, axis=0) for shift in range(-4, 5)])
    is_straight = np.ptp(windows, axis=0).min(axis=1) < 0.5
    return np.asarray(((points > low + 1) & (points < high - 1)).all(axis=1) & ~is_straight)


def _compute_ellipse_error(points: Array, centre: Array, scale: float) -> float:
    ellipse = fit_ellipse(points, centre, scale)
    if ellipse is None:
        return MAX_RESIDUAL
    centre, radii = ellipse
    residuals = np.abs(np.linalg.norm((points - centre) / radii, axis=1) - 1) * radii.mean()
    return float(np.minimum(residuals, MAX_RESIDUAL).mean())


def _fit_circles(points: Array, weights: Array) -> Array:
    """Return the least-squares circle (x, y, radius) through `points` for each row of `weights`."""
    terms = np.column_stack([2 * points, np.ones(len(points)), np.square(points).sum(axis=1)])
    products = (terms[:, :3, None] * terms[:, None, :]).reshape(len(points), -1)
    systems = (weights @ products).reshape(-1, 3, 4)
    circles = np.linalg.solve(systems[..., :3] + 1e-6 * np.eye(3), systems[..., 3:])[..., 0]
    circles[:, 2] = np.sqrt(np.abs(circles[:, 2] + np.square(circles[:, :2]).sum(axis=1)))
    return circles


def _propose_circles(points: Array, contour: Array, extent: float) -> Array:
    """Return circles that fit runs of `points` and whose centres lie well inside `contour`."""
    indices = np.arange(len(points))
    offsets = (indices - indices[::3, None]) % len(points)
    circles = _fit_circles(points, np.concatenate([offsets < length for length in RUN_LENGTHS]))
    for _ in range(2):
        circles = _fit_circles(points, _compute_residuals(circles, points) < MAX_RESIDUAL)
    circles = circles[circles[:, 2] < MAX_FIELD_RADIUS * extent]
    depths = [cv2.pointPolygonTest(contour, centre, True) for centre in circles[:, :2].tolist()]
    return np.asarray(circles[np.array(depths) > MIN_CENTRE_DEPTH * circles[:, 2]])


def _compute_residuals(circles: Array, points: Array) -> Array:
    """Return the distance from each circle (rows) to each point (columns)."""
    x, y, radii = circles.T[..., None]
    return np.asarray(np.abs(np.hypot(points[:, 0] - x, points[:, 1] - y) - radii))


def _select_fields(candidates: Array, points: Array, min_inlier_count: float) -> list[Array]:
    """Greedily select the circles that each explain the most remaining points."""
    inliers = _compute_residuals(candidates, points) < MAX_RESIDUAL
    fields = []
    while inliers.sum(axis=1).max(initial=0) >= min_inlier_count:
        index = inliers.sum(axis=1).argmax()
        fields.append(candidates[index])
        distances = np.linalg.norm(candidates[:, :2] - candidates[index, :2], axis=1)
        is_distinct = distances > MIN_CENTRE_DISTANCE * candidates[index, 2]
        inliers = inliers & ~inliers[index] & is_distinct[:, None]
    return fields
