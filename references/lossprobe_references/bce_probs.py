"""Binary cross-entropy of probability p and label z, with one-sided limits at 0 and 1."""

from lossprobe_references.precision import Context, Real, Terms, ratio, weigh


def value(mp: Context, p: Real, z: Real) -> Real:
    return weigh(z, -mp.log(p)) + weigh(1 - z, -mp.log1p(-p))


def grad(mp: Context, p: Real, z: Real) -> Terms:
    return ratio(mp, 1 - z, 1 - p), -ratio(mp, z, p)


def hess(mp: Context, p: Real, z: Real) -> Real:
    return ratio(mp, 1 - z, (1 - p) ** 2) + ratio(mp, z, p**2)
