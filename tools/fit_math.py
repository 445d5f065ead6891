"""Fits the polynomials of the generated math functions. It needs mpmath, and takes half a minute.

python tools/fit_math.py | clang-format --assume-filename=x.h > targets/cpu/codegen/math/fits.h
"""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

from mpmath import mp

mp.prec = 300
Number = Any  # One of mpmath's.
Function = Callable[[Number], Number]

F32, F64 = 24, 53  # Binary digits.
NODES = 80  # Even, so that no node is the middle of an interval, where a formula may give 0 / 0.
LAWSON_ROUNDS = 6
MOST_TERMS = 30


@dataclasses.dataclass
class Problem:
    """Asks for the shortest polynomial with ``weight * |p - function| <= tolerance / 2^digits``."""

    function: Function
    low: Number
    high: Number
    tolerance: float
    digits: int
    weight: Function | None = None  # By default, the error is relative.
    leading: tuple[float, ...] = ()  # The first coefficients, where they must be exact.
    paired: int = 0  # How many of the first have a low part, and are summed in pairs.

    def nodes(self) -> list[Number]:
        middle, radius = mp.mpf(self.low + self.high) / 2, mp.mpf(self.high - self.low) / 2
        return [middle + radius * mp.cospi(mp.mpf(2 * i + 1) / (2 * NODES)) for i in range(NODES)]


# A name, what the polynomial gives, and its problem.
Entries = Iterator[tuple[str, str, Problem]]


def rounded(x: Number, digits: int) -> Number:
    with mp.workprec(digits):
        return +mp.mpf(x)


def horner(terms: list[Number], x: Number) -> Number:
    return mp.polyval(terms[::-1], x)


def least_squares(
    problem: Problem, count: int, powers: list[list[Number]], ys: list[Number], ws: list[Number]
) -> list[Number]:
    """Rounds the coefficients from the lowest up, and lets the others make up for each."""
    moments = [mp.fdot(ws, row) for row in powers[: 2 * count - 1]]
    weighted = [w * y for w, y in zip(ws, ys, strict=True)]
    rows = [[*moments[i : i + count], mp.fdot(weighted, powers[i])] for i in range(count)]
    for pivot in reversed(range(count)):
        for i in range(pivot):
            ratio = rows[i][pivot] / rows[pivot][pivot]
            rows[i] = [a - ratio * b for a, b in zip(rows[i], rows[pivot], strict=True)]
    terms = [mp.mpf(c) for c in problem.leading]
    for i in range(len(terms), count):
        exact = (rows[i][-1] - mp.fdot(rows[i][:i], terms)) / rows[i][i]
        terms.append(exact if i < problem.paired else rounded(exact, problem.digits))
    return terms


def solve(problem: Problem) -> list[Number]:
    """Lawson's method: weighted least squares, with more weight where the error was large."""
    xs = problem.nodes()
    ys = [problem.function(x) for x in xs]
    scales = [problem.weight(x) for x in xs] if problem.weight else [1 / y for y in ys]
    powers = [[x**k for x in xs] for k in range(2 * MOST_TERMS)]
    allowed = mp.ldexp(problem.tolerance, -problem.digits)
    count = len(problem.leading)
    while (count := count + 1) < MOST_TERMS:
        ws = [scale**2 for scale in scales]
        for _ in range(LAWSON_ROUNDS):
            terms = least_squares(problem, count, powers, ys, ws)
            errors = [
                abs(s * (horner(terms, x) - y)) for x, y, s in zip(xs, ys, scales, strict=True)
            ]
            if max(errors) > 4 * allowed:
                count += int(mp.log(max(errors) / allowed, 2**12))  # No term gains more.
                break
            if max(errors) <= allowed:
                return terms
            ws = [w * error for w, error in zip(ws, errors, strict=True)]
    raise ValueError(f"no polynomial is close enough: {problem}")


def high_part(problem: Problem, terms: list[Number], i: int) -> Number:
    """So coarse that subtracting a partial sum from it is exact, which a step in pairs needs."""
    sums = [horner(terms[i:], x) for x in problem.nodes()]
    if min(partial / terms[i] for partial in sums) < 0.5:
        raise ValueError(f"too much cancels at term {i}: {problem}")
    spacing = mp.ldexp(1, mp.frexp(max(map(abs, [*sums, terms[i]])))[1] - problem.digits)
    return mp.nint(terms[i] / spacing) * spacing


def series(problem: Problem) -> str:
    def listed(numbers: list[Number]) -> str:
        texts = (float(rounded(x, problem.digits)).hex().split("p") for x in numbers)
        return "{" + ", ".join(f"{m.rstrip('0').rstrip('.')}p{e}" for m, e in texts) + "}"

    terms = solve(problem)
    highs = [high_part(problem, terms, i) for i in range(problem.paired)]
    lows = [term - high for term, high in zip(terms, highs, strict=False)]
    fields = [f".terms = {listed(highs + terms[problem.paired :])}", f".lows = {listed(lows)}"]
    return "{" + ", ".join(fields[: 1 + bool(lows)]) + "}"


def denominator(problem: Problem, above: int, below: int) -> list[Number]:
    """Of a good ratio of polynomials with that many terms, by Loeb's repeated least squares."""
    points = [(x, problem.function(x)) for x in problem.nodes()]
    terms = [mp.one]
    for _ in range(4):
        rows, targets = [], []
        for x, y in points:
            scale = (problem.weight(x) if problem.weight else 1 / y) / horner(terms, x)
            row = [x**k for k in range(above)] + [-y * x**k for k in range(1, below)]
            rows.append([scale * entry for entry in row])
            targets.append(scale * y)
        terms = [mp.one, *list(mp.lu_solve(mp.matrix(rows), mp.matrix(targets)))[above:]]
    return [rounded(term, problem.digits) for term in terms]


def rational(name: str, meaning: str, problem: Problem, above: int, below: int) -> Entries:
    """The numerator is fitted last, so that it makes up for the rounding of the denominator."""
    terms = denominator(problem, above, below)
    divisor = functools.partial(horner, terms)
    weight = problem.weight or (lambda x: 1 / problem.function(x))
    numerator = dataclasses.replace(
        problem,
        function=lambda x: problem.function(x) * divisor(x),
        weight=lambda x: weight(x) / divisor(x),
    )
    yield f"{name}Above", f"The numerator of {meaning}", numerator
    exact = dataclasses.replace(problem, function=divisor, weight=None, leading=tuple(terms[:-1]))
    yield f"{name}Below", "Its denominator", exact


def of_square(function: Function) -> Function:
    return lambda z: function(mp.sqrt(z))


def scaled_erfc(x: Number) -> Number:
    return mp.erfc(x) * mp.exp(x * x)


def scaled_bessel(order: int, x: Number) -> Number:
    return mp.besseli(order, x) * mp.exp(-x)


def inverse_erf(w: Number) -> tuple[Number, Number]:
    """erf_inv(x) and x, where w is -log(1 - x^2)."""
    x = mp.sqrt(-mp.expm1(-w))
    return mp.erfinv(x), x


HALF_LN2 = mp.ln2 / 2 * 1.0001  # The quotient of a range reduction may be rounded the wrong way.
LOG_SQUARE = (3 - 2 * mp.sqrt(2)) ** 2 * 1.0001
ATANH_RATIO = of_square(lambda s: 2 * mp.atanh(s) / s)
SINE_RATIO = of_square(lambda r: mp.sin(r) / r)
DIGAMMA_ROOT = mp.findroot(mp.digamma, 1.46)


def exponentials(digits: int) -> Entries:
    def reduced(function: Function, tolerance: float, weight: Function) -> Problem:
        return Problem(function, -HALF_LN2, HALF_LN2, tolerance, digits, weight)

    def squared(function: Function, weight: Function) -> Problem:
        return Problem(of_square(function), 0, HALF_LN2**2, 0.02, digits, weight)

    def exp2(r: Number) -> Number:
        return (2**r - 1 - r * mp.ln2) / r**2

    def cubic(r: Number) -> Number:
        return (mp.expm1(r) - r - r * r / 2) / r**3

    quadratic = reduced(lambda r: (mp.expm1(r) - r) / r**2, 0.07, lambda r: r * r / mp.exp(r))
    yield "Exp", "(exp(r) - 1 - r) / r^2", quadratic
    yield "Expm1", "(exp(r) - 1 - r - r^2 / 2) / r^3", reduced(cubic, 0.03, lambda r: r * r)
    yield (
        "Exp2",
        "(2^r - 1 - r log(2)) / r^2",
        Problem(exp2, -0.5, 0.5, 0.08, digits, lambda r: r * r / 2**r),
    )
    yield "Sinh", "(sinh(r) - r) / r^3, in r^2", squared(lambda r: (mp.sinh(r) - r) / r**3, abs)
    cosh = squared(lambda r: (mp.cosh(r) - 1 - r * r / 2) / r**4, lambda z: 2 * z * z)
    yield "Cosh", "(cosh(r) - 1 - r^2 / 2) / r^4, in r^2", cosh


def logarithms(digits: int) -> Entries:
    rest = Problem(lambda z: (ATANH_RATIO(z) - 2) / z, 0, LOG_SQUARE, 0.04, digits, lambda z: z / 2)
    yield "Log", "(2 atanh(s) - 2 s) / s^3, in s^2", rest
    pair = Problem(ATANH_RATIO, 0, LOG_SQUARE, 0.002, digits, leading=(2,), paired=1)
    yield "LogInPairs", "2 atanh(s) / s, in s^2", pair
    if digits == F64:
        fine = dataclasses.replace(pair, tolerance=2**-15, paired=3)
        yield "FineLog", "The same, with digits to spare for a factor of 700", fine
    root = Problem(lambda f: mp.cbrt(1 / (1 + f)), -0.3, 0.42, 2.0 ** (digits - 16), digits)
    yield "InverseCbrt", "(1 + f)^(-1/3), to 16 bits", root


def angles(digits: int) -> Entries:
    def atan_rest(t: Number) -> Number:
        return (mp.atan(t) - t) / t**3

    def asin_rest(s: Number) -> Number:
        return (mp.asin(s) - s) / s**3

    if digits == F64:
        sine = Problem(SINE_RATIO, 0, 0.6175, 0.0005, digits, leading=(1,), paired=3)
        yield "Sine", "sin(r) / r, in r^2", sine
        yield "Cosine", "cos(r), in r^2", dataclasses.replace(sine, function=of_square(mp.cos))
    ratio = of_square(lambda r: mp.sinpi(r) / r)
    half_turns = Problem(ratio, 0, 1 / 16, 0.005, digits, paired=2)
    yield "SinPi", "sin(pi r) / r, in r^2", half_turns
    cosine = dataclasses.replace(half_turns, function=of_square(mp.cospi), leading=(1,))
    yield "CosPi", "cos(pi r), in r^2", cosine
    atan = Problem(of_square(atan_rest), 0, 1, 0.5, digits, abs)
    yield from rational(
        "Atan", "(atan(t) - t) / t^3, in t^2", atan, *((3, 4) if digits == F32 else (6, 7))
    )
    tolerance, paired = (0.05, 1) if digits == F32 else (0.002, 2)
    ratio = of_square(lambda t: mp.atan(t) / t)
    pair = Problem(ratio, 0, 0.1716, tolerance, digits, leading=(1,), paired=paired)
    yield "AtanInPairs", "atan(t) / t, in t^2, up to tan(pi / 8)", pair
    asin = Problem(of_square(asin_rest), 0, 0.25, 0.03, digits, abs)
    yield "Asin", "(asin(s) - s) / s^3, in s^2", asin


def error_functions(digits: int) -> Entries:
    def argument(t: Number) -> Number:
        return 3.5 * (1 + t) / (1 - t)

    def slope(t: Number) -> Number:
        return (1 / scaled_erfc(argument(t)) - 1) / argument(t)

    def slope_weight(t: Number) -> Number:
        return argument(t) * scaled_erfc(argument(t))

    def gain(v: Number) -> Number:
        return mp.fdiv(*inverse_erf(v + 3))

    def central(v: Number) -> Number:
        return (gain(v) - mp.sqrt(mp.pi) / 2) / (v + 3)

    def tail(u: Number) -> Number:
        return inverse_erf((u + 0.3125) ** -2)[0] - 1 / (u + 0.3125)

    ratio = of_square(lambda x: mp.erf(x) / x)
    if digits == F32:
        near = Problem(lambda z: ratio(z) - 1, 0, 1, 1, digits, lambda z: 1 / ratio(z))
        yield "ErfNear", "erf(x) / x - 1, in x^2", near
        far = Problem(lambda v: mp.erfc(v + 2) ** 0.25, -1, 2, 1, digits)
        far.weight = lambda v: 4 * max(mp.erfc(v + 2), 2**-22) ** 0.75
        yield "ErfFar", "erfc(x)^(1/4), in x - 2", far
    else:
        near = Problem(ratio, 0, 1.25**2, 0.02, digits, paired=2)
        yield "ErfInPairs", "erf(x) / x, in x^2", near
    last = 0.454 if digits == F32 else 0.768
    erfc = Problem(slope, -1, last, 0.3, digits, slope_weight)
    yield "Erfc", "(exp(-x^2) / erfc(x) - 1) / x, in (x - 3.5) / (x + 3.5)", erfc
    yield (
        "ErfInvCentre",
        "(erf_inv(x) / x - sqrt(pi) / 2) / w, in w - 3, where w is -log(1 - x^2)",
        Problem(central, -3, 3, 0.2, digits, lambda v: (v + 3) / gain(v)),
    )
    first = 1 / mp.sqrt((digits - 1) * mp.ln2) - 0.3125
    yield (
        "ErfInvTail",
        "erf_inv(x) - sqrt(w), in 1 / sqrt(w) - 0.3125",
        Problem(tail, first, 0.096, 0.2, digits, lambda u: u + 0.3125),
    )


def gamma_functions(digits: int) -> Entries:
    def stirling(y: Number) -> Number:
        x = 1 / y
        return x * (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2)

    def digamma_near(t: Number) -> Number:
        return mp.digamma(t + 1.5) / (t + 1.5 - DIGAMMA_ROOT)

    def digamma_far(y: Number) -> Number:
        return (-mp.log(y) - y / 2 - mp.digamma(1 / y)) / y**2

    if digits == F32:
        return
    entries = {
        "LgammaNear": (
            "lgamma(2 + t) / t",
            Problem(lambda t: mp.loggamma(2 + t) / t, -0.5, 0.5, 0.01, digits, paired=3),
        ),
        "LgammaFar": (
            "x times what Stirling's formula lacks, in 1 / x^2",
            Problem(of_square(stirling), 0, 0.16, 0.02, digits, mp.sqrt, paired=1),
        ),
        "DigammaNear": (
            "digamma(x) / (x - its root), in x - 1.5",
            Problem(digamma_near, -0.5, 0.5, 0.002, digits, paired=5),
        ),
        "DigammaFar": (
            "(log(x) - 1 / (2 x) - digamma(x)) x^2, in 1 / x^2",
            Problem(of_square(digamma_far), 0, 1 / 9, 0.002, digits, abs, paired=1),
        ),
    }
    for name, (meaning, problem) in entries.items():
        yield name, meaning, problem
        loose = dataclasses.replace(problem, tolerance=2.0 ** (digits - 33), paired=0)
        yield f"Widened{name}", "The same, to 33 bits", loose


def bessel_functions(digits: int) -> Entries:
    def near(order: int) -> Problem:
        ratio = of_square(lambda x: mp.besseli(order, x) / x**order)
        leading = (0.5**order,)
        return Problem(ratio, 0, 12**2, 0.1, digits, leading=leading, paired=8)

    def far(order: int) -> Problem:
        def function(y: Number) -> Number:
            return scaled_bessel(order, 1 / y) / mp.sqrt(y)

        return Problem(function, 0, 1 / 12, 0.1, digits, paired=1)

    def whole(order: int) -> Problem:
        def function(t: Number) -> Number:
            x = 8 / (1 - t) - 4
            return scaled_bessel(order, x) * mp.sqrt(x + 4) * (1 + 4 / x) ** order

        return Problem(function, -1, 1, 2.0 ** (digits - 26), digits)

    if digits == F32:
        return
    yield "WidenedI0", "i0e(x) sqrt(x + 4), in (x - 4) / (x + 4), to 26 bits", whole(0)
    yield "WidenedI1", "i1e(x) (x + 4)^1.5 / x, likewise", whole(1)
    yield "BesselI0Near", "I0(x), in x^2", near(0)
    yield "BesselI0Far", "i0e(x) sqrt(x), in 1 / x", far(0)
    yield "BesselI1Near", "I1(x) / x, in x^2", near(1)
    yield "BesselI1Far", "i1e(x) sqrt(x), in 1 / x", far(1)


def widened(digits: int) -> Entries:
    """For functions of f32 that are computed in f64."""

    def to_bits(bits: int, function: Function, low: Number, high: Number, **more: Any) -> Problem:
        return Problem(function, low, high, 2.0 ** (digits - bits), digits, **more)

    if digits == F32:
        return
    sine = to_bits(35, SINE_RATIO, 0, 2.469, leading=(1,))
    yield "WidenedSine", "sin(r) / r, in r^2, up to pi / 2 and to 35 bits", sine
    log = to_bits(37, lambda z: ATANH_RATIO(z) / mp.ln2, 0, LOG_SQUARE)
    yield "WidenedLog2", "2 atanh(s) / (s log(2)), in s^2, to 37 bits", log
    yield "WidenedExp2", "2^r, to 28 bits", to_bits(28, lambda r: 2**r, -0.5, 0.5, leading=(1,))


def main() -> None:
    groups = exponentials, logarithms, angles, error_functions, gamma_functions, bessel_functions
    fits: dict[tuple[str, str], list[str]] = {}
    for group, digits in itertools.product([*groups, widened], [F32, F64]):
        for name, meaning, problem in group(digits):
            field = "f32" if digits == F32 else "f64"
            fits.setdefault((name, meaning), []).append(f".{field} = {series(problem)}")
    print("// Written by tools/fit_math.py, which states the range and the error of each fit.")
    print('#pragma once\n\n#include "targets/cpu/codegen/math/polynomials.h"\n')
    print("namespace tilerun::codegen::math::fits {\n")
    for (name, meaning), fields in fits.items():
        print(f"// {meaning}\ninline constexpr Fit k{name} = {{{', '.join(fields)}}};\n")
    print("}  // namespace tilerun::codegen::math::fits")


if __name__ == "__main__":
    main()
