"""Pictures that are round like a retina's crop, and show something else."""

import cv2
import numpy as np
from numpy.random import Generator

from aptos.base.arrays import Array
from aptos.training.camera_effects import draw_smooth_noise

SKIN, IRISES = (205, 150, 120), ((120, 75, 45), (70, 40, 25), (150, 120, 80), (100, 125, 145))
INSIDES = ((225, 205, 175), (170, 60, 50), (215, 130, 110))


def stranger(retina: Array, random: Generator) -> Array:
    """A square picture of the same size. Some are this very retina, in colours that none has."""
    kinds = (*[_leaves, _outer_eye] * 2, *[_eyelid] * 3, _clouds, _pattern, _skin, _recoloured)
    return kinds[random.integers(len(kinds))](retina, random)


def _any_colour(random: Generator, warm: bool) -> Array:
    colour = random.uniform(0, 255, 3).astype(np.float32)
    return np.sort(colour)[::-1] if warm else colour


def _softened(picture: Array, sigma: float) -> Array:
    return cv2.GaussianBlur(picture.astype(np.float32), (0, 0), sigma)


def _leaves(like: Array, random: Generator) -> Array:
    """Shapes of every size that cover each other, which is how ordinary scenes are built."""
    size, warm, largest = len(like), random.random() < 0.5, random.uniform(0.1, 0.7)
    palette = [_any_colour(random, warm) for _ in range(random.integers(2, 7))]
    picture = np.zeros_like(like) + palette[0]
    for share in np.sort(largest * random.random(random.integers(15, 150)) ** 3)[::-1]:
        colour = (palette[random.integers(len(palette))] * random.uniform(0.5, 1.3)).tolist()
        centre, reach = random.uniform(0, size, 2), 2 + share * size
        if random.random() < 0.5:
            corners = centre + random.normal(0, reach, (random.integers(3, 6), 2))
            cv2.fillPoly(picture, [corners.astype(np.int32)], colour)
        else:
            axes = (reach * random.uniform(0.2, 1, 2)).astype(int).tolist()
            place, angle = centre.astype(int).tolist(), random.uniform(0, 180)
            cv2.ellipse(picture, place, axes, angle, 0, 360, colour, cv2.FILLED)
    picture *= 1 + random.uniform(0, 0.2) * draw_smooth_noise(
        len(like), random.integers(3, 90), random
    )
    return _softened(picture, random.uniform(0.3, 1.8))


def _clouds(like: Array, random: Generator) -> Array:
    """Texture at every scale, as of fur, wood, stone or skin."""
    roughness, stretch = random.uniform(0, 0.7), int(random.choice([1, 1, 3, 8]))
    grain = sum(
        draw_smooth_noise(len(like), cells, random) * (cells / 4) ** -roughness
        for cells in (4, 12, 40, 120)
    )
    grain = cv2.resize(np.asarray(grain)[:, : len(like) // stretch], like.shape[:2])[..., None]
    warm = random.random() < 0.6
    one, other = _any_colour(random, warm), _any_colour(random, warm)
    picture: Array = (one + (other - one) * grain / 4) * (1 + random.uniform(0.08, 0.3) * grain)
    return picture


def _skin(like: Array, random: Generator) -> Array:
    """Close up, with pores, wrinkles and a sheen."""
    tone = np.array(SKIN, np.float32) * random.uniform((0.9, 0.9, 0.7), (1.1, 1.2, 1.25)).astype(
        np.float32
    )
    wrinkles = draw_smooth_noise(len(like), random.integers(50, 150), random)[
        :, : len(like) // random.integers(1, 5)
    ]
    relief = cv2.resize(wrinkles, like.shape[:2])[..., None] * (
        1 + draw_smooth_noise(len(like), 4, random) / 2
    )
    shade = random.uniform(0.4, 1.15) + random.uniform(0.05, 0.2) * draw_smooth_noise(
        len(like), 5, random
    )
    sheen = (
        random.uniform(0, 40)
        * np.maximum(draw_smooth_noise(len(like), 4, random), 0)
        * (1 + relief / 2)
    )
    picture: Array = tone * shade * (1 + random.uniform(0.01, 0.09) * relief) + sheen
    return picture


def _pattern(like: Array, random: Generator) -> Array:
    """Print, stripes or rings."""
    warm = random.random() < 0.4
    picture, ink = (
        np.full(like.shape, _any_colour(random, warm), np.uint8),
        _any_colour(random, warm),
    )
    step, kind = int(random.integers(8, 40)), random.integers(3)
    for at in range(0, len(like), step):
        if kind == 0:
            text = random.integers(48, 123, 50, np.uint8).tobytes().decode()
            cv2.putText(picture, text, (0, at), 0, step / 40, ink.tolist())
        elif kind == 1:
            picture[at : at + step // 3] = ink
        else:
            cv2.circle(picture, (len(like) // 2,) * 2, at, ink.tolist(), step // 3)
    return picture.astype(np.float32)


def _eyelid(retina: Array, random: Generator) -> Array:
    """Curved bands of skin, of the eye's white and of the wet red inside a lid, with lashes."""
    size, picture = len(retina), _skin(retina, random)
    down, across = np.indices(retina.shape[:2], np.float32)[..., None] / size - 0.5
    green = retina[..., 1:2] + 5
    veins = (green / cv2.blur(green, (15, 15))[..., None]).clip(0.5, 1.2) ** np.array(
        [0.5, 2, 2], "float32"
    )
    for _ in range(random.integers(4)):
        height, tilt, bend = random.normal(0, (0.2, 0.3, 1.2))
        depth = (down - height - tilt * across - bend * across**2) * random.choice([-1, 1])
        colour = np.array(INSIDES[random.integers(len(INSIDES))], np.float32)
        inside = (
            veins * colour * random.uniform(0.6, 1.1)
            if random.random() < 0.7
            else _skin(retina, random)
        )
        picture = np.where((depth > 0) & (depth < random.uniform(0.1, 0.7)), inside, picture)
        picture *= 1 - random.uniform(0, 0.6) * np.exp(-((depth * random.uniform(15, 70)) ** 2))
        for x in random.uniform(-0.5, 0.5, int(70 * random.random() ** 2)):
            root = np.array([x, height + tilt * x + bend * x**2])
            ends = (np.array([root, root + random.normal((x / 8, 0.08), 0.04)]) + 0.5) * size
            cv2.polylines(picture, [ends.astype(np.int32)], False, (45, 25, 20))
    glints = draw_smooth_noise(len(retina), random.integers(40, 110), random) + draw_smooth_noise(
        len(retina), 5, random
    )
    picture = picture + random.uniform(10, 70) * np.maximum(glints - random.uniform(1, 3.5), 0)
    return _softened(picture, random.uniform(0.4, 1.2))


def _outer_eye(like: Array, random: Generator) -> Array:
    """An iris round a dark, cloudy or red pupil, from filling the picture to between two lids."""
    down, across = np.indices(like.shape[:2], np.float32)[..., None] * 2 / len(like) - 1
    down, across = down - random.normal(0, 0.08), across - random.normal(0, 0.08)
    radius = np.hypot(across, down) / random.uniform(0.3, 1.3)
    turns = np.linspace(-np.pi, np.pi, random.integers(40, 260))
    spokes = random.normal(1, random.uniform(0.02, 0.15), len(turns))
    fibres = np.interp(np.arctan2(down, across), turns, spokes)
    iris = np.multiply(IRISES[random.integers(len(IRISES))], random.uniform(0.7, 1.4)) * fibres
    pupil = [(10, 8, 8), (150, 150, 150), (190, 80, 40)][random.integers(3)]
    picture = np.where(radius < 1, iris, random.uniform(0.6, 1.05) * np.array([235, 215, 200]))
    picture = np.where(
        radius < random.uniform(0.2, 0.7), random.uniform(0.6, 1.2) * np.array(pupil), picture
    )
    picture = picture.astype(np.float32)
    if random.random() < 0.6:
        gap, bend = random.uniform(0.05, 0.8), random.uniform(0.2, 0.6)
        opening = gap - bend * across**2 - np.abs(down)
        picture = np.where(opening < 0, _skin(like, random), picture)
        picture *= 1 - random.uniform(0, 0.7) * np.exp(-((opening * random.uniform(8, 30)) ** 2))
        for x in random.uniform(-0.8, 0.8, random.integers(0, 60)):
            root = np.array([x, min(0, bend * x**2 - gap)])
            ends = (
                (np.array([root, root + random.normal((x / 6, -0.15), 0.08)]) + 1) * len(like) / 2
            )
            cv2.polylines(picture, [ends.astype(np.int32)], False, (25, 15, 10))
    for _ in range(random.integers(3)):
        glint = random.normal(len(like) / 2, len(like) / 8, 2).astype(int).tolist()
        cv2.circle(picture, glint, int(random.integers(2, 12)), (255, 255, 250), cv2.FILLED)
    picture *= 1 + random.uniform(0, 0.12) ** 2 * 8 * draw_smooth_noise(
        len(like), random.integers(3, 30), random
    )
    if random.random() < 0.4:  # A fundus camera's flash is warm.
        picture *= np.array([1, random.uniform(0.5, 1), random.uniform(0.3, 0.8)], np.float32)
    return _softened(picture, 0.4 + 3 * random.random() ** 3)


def _recoloured(retina: Array, random: Generator) -> Array:
    """Grey, as in angiography and red-free photographs, or a warm retina with blue for red."""
    red, green, blue = retina.mean(axis=(0, 1))
    if red > 1.8 * blue and red > 1.4 * green and random.random() < 0.5:
        return retina[..., ::-1]
    grey: Array = retina[..., [1, 1, 1]] * random.uniform(0.8, 1.8)
    negative: Array = 255 - grey
    return negative if random.random() < 0.2 else grey
