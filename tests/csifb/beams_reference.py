"""A second decoder of `beams` reports, in plain Python, written from docs/beams-format.md. It imports no csifb."""

import itertools
import math

import numpy as np
import scipy.linalg

CARRIES = 0, 96, 128, 147, 169, 194, 223, 256, 294, 338, 388, 446
FIRST = 0, 1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 24, 40, 72, 136, 240
PHASES = 1, 4, 10, 16, 23, 29, 36, 42, 51, 63, 81, 117, 189, 333, 621, 1024
LINKS = [(move, "d-1;d+1;d=0;q+1") for move in ("c-1", "c+1", "c=0")]
LINKS += [(move, "c-1;c+1;c=0;q+1") for move in ("d-1", "d+1", "d=0")]
LINKS += [("r=0", "c=0;d=0;c=0 d=0;q+1 c=0 d=0"), ("q+1", "c=0;d=0;c=0 d=0;c-1"), ("l-1", "c=0;d=0;c=0 d=0;c-1")]
GROUPS = ["d-2;d+2;d-3;d+3", "d-4;d+4;d-5;d+5", "c-2;c+2;c-3;c+3", "c-1 d-1;c-1 d+1;c+1 d-1;c+1 d+1"]
GROUPS += ["q+1 c-1;q+1 c+1;q+1 d-1;q+1 d+1", "l-1 c-1;l-1 c+1;l-1 d-1;l-1 d+1", "l-1 q+1;l-2;l-2 q+1;l+1"]


class RangeDecoder:
    def __init__(self, report):
        self.bits = itertools.chain(map(int, report), itertools.repeat(0))
        self.width, self.shifted = 2**30 - 1, 0
        self.value = min(sum(next(self.bits) << place for place in range(29, -1, -1)), self.width - 1)

    def read(self, shares):
        unit, starts = self.width // sum(shares), [0, *itertools.accumulate(shares)]
        symbol = max(s for s, share in enumerate(shares) if share and unit * starts[s] <= self.value)
        self.width = unit * shares[symbol]
        self.value = min(self.value - unit * starts[symbol], self.width - 1)
        while self.width < 2**29:
            self.width, self.value, self.shifted = 2 * self.width, 2 * self.value + next(self.bits), self.shifted + 1
        return symbol


def clip(value, most):
    return max(-most, min(most, value))


def level(value):
    return 64 * (value.bit_length() - 2) + (64 * value >> value.bit_length() - 1)


def energy(value):
    return level(value + 32) - 320


def power(value):
    return int(value.real) ** 2 + int(value.imag) ** 2


def partwise(function, value):
    return complex(function(int(value.real)), function(int(value.imag)))


def decode(prior, panel, subbands, rank, report, previous=None):
    """The header, and each coded coefficient's value by its coordinates. `previous` is the last report's values."""
    (columns, rows, pols), bits, reader = panel, len(report), RangeDecoder(report)
    sizes = rank, pols, columns, rows, subbands
    mode = reader.read([1] if previous is None else prior.modes.tolist())
    header = [mode, reader.read([1] * (1 if mode else pols))]
    for shares, factor, side in zip(prior.directions.tolist(), (8, 16), (columns, rows), strict=True):
        count = 1 if mode or side == 1 else factor * side
        header.append(reader.read([shares[(32 * i + count // 2) // count % 32] for i in range(count)]))

    def signed(at):
        return [(i + n // 2) % n - n // 2 for i, n in zip(at[2:], sizes[2:], strict=True)]

    def key(at):
        c, r, d = map(abs, signed(at))
        return (
            (max(columns, 8) + 8 * c) ** 2 * (2 + 3 * r) ** 2 * (4 + (at[1] != at[0] % pols)) * (3 + 2 * d - (d == 0))
        )

    def moved(at, moves):
        at = list(at)
        for move in moves.split():
            axis = "lqcrd".index(move[0])
            at[axis] = 0 if move[1] == "=" else at[axis] + int(move[1:])
        return at[0], *(i % n for i, n in zip(at[1:], sizes[1:], strict=True))

    def layer(name, inputs):
        return np.array(inputs, np.int64) @ prior.context[name]["kernel"] + 256 * prior.context[name]["bias"]

    wanted = (80 + 3 * bits // 2) * math.isqrt(2 * max(columns * rows * pols, 32)) // 8
    count = min(n for n in (128, 192, 256, 384, 512, 768, 1024, 1536, 2048, 3072, 4096) if n >= min(wanted, 4096))
    order = sorted(itertools.product(*map(range, sizes)), key=key)[:count]
    old = {at: partwise(lambda part: clip(part * CARRIES[mode] + 128 >> 8, 4095), previous[at]) if mode else 0j
           for at in order}  # fmt: skip
    values, classes = {}, {}
    for t, at in enumerate(order):
        linked, left = [moved(at, move) for move, _ in LINKS], bits - reader.shifted
        near, references, correlations = [values.get(place, 0j) for place in linked], [], []
        for place, (move, sides) in zip(linked, LINKS, strict=True):
            pairs = [(moved(at, side), moved(at, f"{side} {move}")) for side in sides.split(";")]
            pairs = [(values[a], values[b]) for a, b in pairs if a in values and b in values and place in values]
            references.append(sum(power(b) for _, b in pairs))
            product, u = sum((a * b.conjugate() for a, b in pairs), 0j), references[-1] + 256
            s = u.bit_length() - 9
            parts = int(product.real), int(product.imag)
            correlations.append([clip(clip(g >> s, 1024) * (768 - (u >> s)) >> 9, 512) for g in parts])
        groups = [sum(power(values.get(moved(at, move), 0j)) for move in group.split(";")) for group in GROUPS]
        features = [
            *map(energy, [*map(power, near), *references, *groups, sum(power(x) >> 8 for x in values.values())])
        ]
        counts = sum(classes.get(place, 0) for place in linked), sum(classes.values()), max(left, 0)
        features += [level(1 + v) for v in counts] + [along for along, _ in correlations]
        features += [abs(across) for _, across in correlations] + [64 * max(0, min(12, 12 - left))]

        (c, r, d), first = signed(at), all(place[0] != at[0] for place in values)
        marks = [clip(v, most) == i for v, most in ((c, 4), (r, 1), (d, 4)) for i in range(-most, most + 1)]
        marks += [at[0] == i for i in range(4)] + [at[1] != at[0] % pols] + [place in values for place in linked]
        numbers = len(order) - t, 1 + abs(c), 1 + abs(r), 1 + abs(d), 1 + t, columns, rows, pols, subbands, rank
        side = [256 * mark for mark in (*marks, first)] + [16 * ((v**4).bit_length() - 1) for v in numbers]
        was = [power(old.get(place, 0j)) * (place != at) for place in linked]
        sums = power(old[at]), was[0] + was[1], was[3] + was[4], was[7], sum(power(p) >> 8 for p in old.values())
        side += [*map(energy, sums), level(bits) - 384, CARRIES[mode], 256 * (mode > 0)]

        y = layer("side", side) + layer("first", features)
        for name in ("second", "last"):
            y = layer(name, np.clip(y >> 8, 0, 2047))
        logits, factors = (y[:16] >> 10).tolist(), (y[16:] >> 8).tolist()
        shares = [(32 - w % 16) << 10 >> w // 16 for w in (min(max(logits) - z, 240) for z in logits)]
        mean = (1024 + factors[27]) * old[at]
        for k, (x, (along, across)) in enumerate(zip(near, correlations, strict=True)):
            mean += x * complex(factors[k] + (factors[9 + k] * along >> 8), factors[18 + k] * across >> 8)
        twist = 397 * (sum(int(x.real + 37 * x.imag) % 1024 for x in values.values()) + t) % 1024
        real = first and not mode
        mean, twist = (0j, 0) if real else (partwise(lambda part: part + 512 >> 10, mean), twist)

        zero_fits = reader.shifted + 30 - (reader.width // sum(shares) * shares[0]).bit_length() < bits
        size = classes[at] = reader.read(shares) if zero_fits else 0
        phases = 1 if real else PHASES[size]
        ring, phase = divmod(reader.read([1] * ((FIRST[size + 1] - FIRST[size]) * phases)), phases)
        angle = 1024 * phase // phases + twist
        point = [
            (FIRST[size] + ring) * round(4096 * math.cos(math.tau * a / 1024)) + 128 >> 8 for a in (angle, angle - 256)
        ]
        values[at] = partwise(lambda part: clip(part, 4095), mean + complex(*point))
    return header, values


def precoders(panel, subbands, rank, header, values):
    """(layer, port, subband), on a panel of two polarisations."""

    def line(n, turns):
        return np.exp(2j * np.pi * ((turns + 0.5) % 1 - 0.5) * (np.arange(n) - (n - 1) / 2))

    (columns, rows, _), (_, swap, column, row) = panel, header
    total = np.zeros((rank, 2, columns, rows, subbands), complex)
    for (layer, q, c, r, d), value in values.items():
        across = line(columns, c / columns) * line(columns, column / (8 * columns))
        down = line(rows, r / rows) * line(rows, row / (16 * rows))
        total[layer, q ^ swap] += value * np.einsum("c,r,s->crs", across, down, line(subbands, d / subbands))
    vectors = np.stack([total[:, 0] + total[:, 1], total[:, 0] - total[:, 1]], axis=1).reshape(rank, -1, subbands).T
    return np.array([scipy.linalg.polar(each / np.linalg.norm(each, axis=0))[0] for each in vectors]).T
