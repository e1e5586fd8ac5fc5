"""Solid 32³ shapes made of boxes, cylinders and balls: training data that nobody else owns."""

import numpy as np

SIDE = 32
_X, _Y, _Z = np.meshgrid(*[(np.arange(SIDE) + 0.5) / SIDE * 2 - 1] * 3, indexing="ij", sparse=True)

# Each part is a kind, a centre and half its size. Makers stand their shape on y = 0.
Part = tuple[str, tuple[float, float, float], tuple[float, float, float]]
Random = np.random.Generator


def procedural_shapes(count: int, seed: int = 0) -> np.ndarray:
    """(count, 32, 32, 32) booleans, +y up, each centred with its longest side filling the cube."""
    random = np.random.default_rng(seed)
    return np.array([_fill(MAKERS[index % len(MAKERS)](random)) for index in range(count)])


def _fill(parts: list[Part]) -> np.ndarray:
    centres, halves = (np.array([part[column] for part in parts]) for column in (1, 2))
    low, high = (centres - halves).min(axis=0), (centres + halves).max(axis=0)
    scale = 2 / (high - low).max()
    centres, halves = (centres - (low + high) / 2) * scale, np.maximum(halves * scale, 1.1 / SIDE)
    shape = np.zeros((SIDE,) * 3, bool)
    for (kind, _, _), centre, half in zip(parts, centres, halves, strict=True):
        x, y, z = (((a - c) / h) ** 2 for a, c, h in zip((_X, _Y, _Z), centre, half, strict=True))
        if kind == "box":
            shape |= (x <= 1) & (y <= 1) & (z <= 1)
        elif kind == "cylinder":
            shape |= (x + z <= 1) & (y <= 1)
        else:
            shape |= x + y + z <= 1
    return shape


def _upright(kind: str, x: float, z: float, foot: float, top: float, w: float, d: float) -> Part:
    return kind, (x, (foot + top) / 2, z), (w, (top - foot) / 2, d)


def _legs(random: Random, width: float, depth: float, height: float) -> list[Part]:
    leg = random.uniform(0.03, 0.1)
    style = random.integers(4)
    if style == 0:
        return [_upright("box", x * (width - leg), 0, 0, height, leg, depth) for x in (-1, 1)]
    if style == 1:
        return [
            _upright("cylinder", 0, 0, 0, height, 1.5 * leg, 1.5 * leg),
            _upright("cylinder", 0, 0, 0, leg, 0.6 * depth, 0.6 * depth),
        ]
    return [
        _upright("box", x * (width - leg), z * (depth - leg), 0, height, leg, leg)
        for x in (-1, 1)
        for z in (-1, 1)
    ]


def _solid(random: Random) -> list[Part]:
    kind = str(random.choice(["box", "box", "cylinder", "ball"]))
    width, height, depth = random.uniform(0.15, 1, 3)
    if kind != "box" and random.random() < 0.7:
        depth = width
        height = width if kind == "ball" else height
    return [(kind, (0, height, 0), (width, height, depth))]


def _table(random: Random) -> list[Part]:
    width, depth, height, top = random.uniform((0.5, 0.3, 0.5, 0.04), (1, 0.7, 1.4, 0.25))
    kind = str(random.choice(["box", "box", "cylinder"]))
    inset = 0.7 if kind == "cylinder" else 1.0
    legs = _legs(random, width * inset, depth * inset, height)
    return [*legs, _upright(kind, 0, 0, height, height + top, width, depth)]


def _seat(random: Random) -> list[Part]:
    """A chair, a sofa or a bed, by its proportions."""
    width, depth, clear, pad = random.uniform((0.35, 0.35, 0.02, 0.1), (1, 0.9, 0.7, 0.5))
    back, thick = random.uniform((0.2, 0.04), (1, 0.15))
    seat = clear + pad
    parts = [
        *_legs(random, width, depth, clear),
        _upright("box", 0, 0, clear, seat, width, depth),
        _upright("box", 0, depth - thick, seat, seat + back, width, thick),
    ]
    if random.random() < 0.5:
        arm = seat + back / 2
        parts += [_upright("box", x * (width - thick), 0, seat, arm, thick, depth) for x in (-1, 1)]
    return parts


def _shelves(random: Random) -> list[Part]:
    width, depth, height, board = random.uniform((0.3, 0.15, 0.8, 0.03), (1, 0.5, 2, 0.07))
    levels = np.linspace(0, height - 2 * board, random.integers(2, 6))
    return [
        _upright("box", 0, depth - board, 0, height, width, board),
        *(_upright("box", x * (width - board), 0, 0, height, board, depth) for x in (-1, 1)),
        *(_upright("box", 0, 0, y, y + 2 * board, width, depth) for y in levels),
    ]


def _stand(random: Random) -> list[Part]:
    """A lamp, a screen or a sign."""
    base, pole, height, width, head = random.uniform(
        (0.2, 0.04, 0.2, 0.3, 0.4), (0.5, 0.1, 1, 1, 1)
    )
    kind = str(random.choice(["box", "cylinder", "ball"]))
    depth = random.uniform(0.04, 0.15) if kind == "box" else width
    return [
        _upright("cylinder", 0, 0, 0, 0.08, base, base),
        _upright("cylinder", 0, 0, 0, height + head / 2, pole, pole),
        _upright(kind, 0, 0, height, height + head, width, depth),
    ]


def _figure(random: Random) -> list[Part]:
    chest, limb, stance = random.uniform((0.17, 0.06, 0.1), (0.26, 0.1, 0.18))
    parts = [
        _upright("cylinder", 0, 0, 0.85, 1.55, chest, 0.7 * chest),
        _upright("ball", 0, 0, 1.5, 1.82, 0.12, 0.12),
    ]
    reach = random.random() < 0.4
    for x in (-1, 1):
        parts.append(_upright("cylinder", x * stance, 0, 0, 0.9, 1.2 * limb, 1.2 * limb))
        if reach:
            parts.append(("box", (x * (chest + 0.3), 1.45, 0), (0.33, limb, limb)))
        else:
            parts.append(_upright("cylinder", x * (chest + limb / 2), 0, 0.8, 1.5, limb, limb))
    return parts


def _heap(random: Random) -> list[Part]:
    """Solids stacked on one another."""
    parts, foot, x, z = [], 0.0, 0.0, 0.0
    for _ in range(random.integers(2, 5)):
        width, height, depth = random.uniform(0.15, 0.8, 3)
        kind = str(random.choice(["box", "box", "cylinder"]))
        parts.append(_upright(kind, x, z, foot, foot + height, width, depth))
        foot += height * random.choice([0, 1])
        x, z = x + random.uniform(-width, width) * 0.7, z + random.uniform(-depth, depth) * 0.7
    return parts


def _base(random: Random, width: float, depth: float, top: float) -> list[Part]:
    """A block that stands on the floor, or on short feet."""
    foot = top * random.uniform(0.1, 0.45) * (random.random() < 0.45)
    feet = _legs(random, width, depth, foot) if foot else []
    return [*feet, _upright("box", 0, 0, foot, top, width, depth)]


def _sofa(random: Random, width: float = 1.0) -> list[Part]:
    depth, seat, back, thick = random.uniform((0.3, 0.3, 0.22, 0.07), (0.58, 0.52, 0.5, 0.15))
    arm, rest = random.uniform((0.04, 0.35), (0.14, 1))
    parts = [
        *_base(random, width, depth, seat),
        _upright("box", 0, depth - thick, seat, seat + back, width, thick),
        _upright("box", 0, depth - 1.4 * thick, seat, seat + back * random.random(), width, thick),
    ]
    if random.random() < 0.85:
        top = seat + rest * back
        parts += [_upright("box", x * (width - arm), 0, seat, top, arm, depth) for x in (-1, 1)]
    return parts


def _armchair(random: Random) -> list[Part]:
    return _sofa(random, random.uniform(0.35, 0.75))


def _corner_sofa(random: Random) -> list[Part]:
    width, depth, seat, back, thick = random.uniform(
        (1.1, 0.35, 0.3, 0.25, 0.07), (1.7, 0.5, 0.5, 0.45, 0.14)
    )
    wing = random.uniform(1.5 * depth, width)
    parts = [
        _upright("box", 0, -depth, 0, seat, width, depth),
        _upright("box", 0, -thick, seat, seat + back, width, thick),
        _upright("box", width - depth, -wing, 0, seat, depth, wing),
        _upright("box", thick - width, -depth, seat, seat + back / 2, thick, depth),
    ]
    side = random.choice([depth, wing])
    return [*parts, _upright("box", width - thick, -side, seat, seat + back, thick, side)]


def _bed(random: Random) -> list[Part]:
    width, top, head, board = random.uniform((0.45, 0.25, 0.1, 0.03), (1, 0.65, 0.7, 0.08))
    frame = width + random.choice([0, 0, random.uniform(0, 0.3)])
    parts = [
        *_base(random, width, 1, top),
        _upright("box", 0, 1, 0, top + head, frame, board),
        _upright("box", 0, 0.75, top, top + random.uniform(0.02, 0.18), 0.8 * width, 0.17),
    ]
    if random.random() < 0.4:
        parts.append(_upright("box", 0, -1, 0, top + head * random.random(), width, board))
    return parts


def _cabinet(random: Random) -> list[Part]:
    width, depth, height = random.uniform((0.35, 0.25, 0.8), (1, 0.6, 2))
    if random.random() < 0.7:
        parts = _base(random, width, depth, height * random.uniform(0.6, 1))
    else:
        under, lip = random.uniform((0.3, 0), (0.8, 0.1))
        parts = [
            *_legs(random, width, depth, under * height),
            _upright("box", 0, 0, under * height, height, width + lip, depth + lip),
            _upright("box", 0, 0, 0.1, 0.18, width * random.integers(2), depth),
        ]
    return parts


def _desk(random: Random) -> list[Part]:
    depth, height, top, wide = random.uniform((0.3, 0.7, 0.05, 0.15), (0.6, 1.15, 0.2, 0.35))
    parts = [_upright("box", 0, 0, height - top, height, 1, depth)]
    for x in (-1, 1):
        side = random.choice([0.03, wide])
        parts.append(_upright("box", x * (1 - side), 0, 0, height, side, depth))
    if random.random() < 0.5:
        low, high = random.uniform((0, 1), (0.6, 1.7)) * height
        parts.append(_upright("box", 0, depth, low, random.choice([height, high]), 1, 0.03))
    return parts


def _screen(random: Random) -> list[Part]:
    height, thick, neck, foot = random.uniform((1.1, 0.04, 0.05, 0.2), (1.7, 0.13, 0.45, 0.55))
    bulge = random.choice([0, random.uniform(0, 0.2), random.uniform(0, 0.7)])
    return [
        _upright(str(random.choice(["box", "cylinder"])), 0, 0, 0, 0.08, foot, 0.7 * foot),
        _upright("box", 0, thick, 0, neck + height / 2, random.uniform(0.06, 0.25), 0.07),
        _upright("box", 0, 0, neck, neck + height, 1, thick),
        _upright("box", 0, bulge, neck + 0.15 * height, neck + 0.85 * height, 0.7, bulge + 0.01),
    ]


def _tub(random: Random) -> list[Part]:
    depth, height, wall, floor = random.uniform((0.35, 0.45, 0.04, 0.1), (0.8, 0.9, 0.12, 0.6))
    return [
        _upright("box", 0, 0, 0, floor * height, 1, depth),
        *(_upright("box", x * (1 - wall), 0, 0, height, wall, depth) for x in (-1, 1)),
        *(_upright("box", 0, z * (depth - wall), 0, height, 1, wall) for z in (-1, 1)),
    ]


def _pedestal(random: Random) -> list[Part]:
    """A bowl on a foot, before a tank: a toilet or a basin."""
    width, reach, rim, foot = random.uniform((0.4, 0.5, 0.85, 0.5), (0.55, 0.75, 1.2, 0.9))
    tank, thick, height = random.uniform((0.4, 0.17, 0.4), (0.65, 0.3, 1.1))
    return [
        _upright("cylinder", 0, 0.2, 0, rim, foot * width, reach),
        _upright("ball", 0, 0, 0.2 * rim, 1.15 * rim, width, reach),
        _upright("cylinder", 0, 0, 0.75 * rim, rim, width, reach),
        _upright("box", 0, reach + thick / 2, rim * random.random(), rim + height, tank, thick),
    ]


def _vehicle(random: Random) -> list[Part]:
    """On wheels, on legs or with wings."""
    width, height, clear, at = random.uniform((0.12, 0.25, 0.05, -0.3), (0.45, 0.5, 0.15, 0.3))
    style = random.integers(3)
    if style == 0:
        roof = clear + height * random.uniform(1.3, 1.9)
        return [
            *_legs(random, 0.4, 0.7, clear),
            _upright("box", 0, 0, clear, clear + height, 0.4, 1),
            _upright("box", 0, at, clear, roof, 0.34, random.uniform(0.3, 0.6)),
        ]
    if style == 1:
        return [
            *_legs(random, 0.8 * width, 0.5, 6 * clear + height),
            _upright("ball", 0, 0, 6 * clear, 6 * clear + 2 * height, width, 0.8),
            _upright("ball", 0, 0.8, 6 * clear + height, 6 * clear + 3 * height, width / 2, 0.25),
        ]
    return [
        _upright("ball", 0, 0, 0, 0.8 * height, 0.4 * height, 1),
        _upright("cylinder", 0, at, 0.1, 0.17, random.uniform(0.6, 1.1), 0.8 * width),
        _upright("box", 0, 0.85, 0.1, 0.17, 0.35, 0.1),
        _upright("box", 0, 0.85, 0.1, 0.5, 0.03, 0.1),
    ]


MAKERS = (
    *(_solid, _table, _seat, _shelves, _stand, _figure, _heap, _sofa, _armchair, _corner_sofa),
    *(_bed, _cabinet, _desk, _screen, _tub, _pedestal, _vehicle),
)
