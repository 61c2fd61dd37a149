import numpy as np
import pytest
from scipy import stats

import condmean_fast as cm


@pytest.mark.parametrize("bits", [np.random.PCG64, np.random.MT19937, np.random.SFC64])
def test_samples_are_normal_out_to_the_tails(bits):
    unit = cm.BandedCovariance(0, 0.1).fit([[-1.0] * 50, [1.0] * 50])
    rng = np.random.Generator(bits(0))
    draws = np.concatenate([unit.sample(10_000, rng).ravel() for _ in range(8)])
    # The ziggurat treats the tails beyond 3.654 apart, so they get cells of their own.
    edges = np.r_[
        -np.inf, -4.2, -3.9, np.linspace(-3.654, 3.654, 301), 3.9, 4.2, np.inf
    ]
    expected = len(draws) * np.diff(stats.norm.cdf(edges))
    assert stats.chisquare(np.histogram(draws, edges)[0], expected).pvalue > 1e-3
    assert abs(np.corrcoef(draws[1:], draws[:-1])[0, 1]) < 4 / np.sqrt(len(draws))
