"""Weights to quantize."""

import numpy as np

DIRECT_TYPES = ["Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1"]
K_TYPES = ["Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K"]
IQ4_TYPES = ["IQ4_NL", "IQ4_XS"]


def distributions(shape=(256, 512)):
    random = np.random.default_rng(0)
    normal = random.standard_normal(shape)
    arrays = {
        "gaussian": normal * 0.02,
        "student": random.standard_t(3, shape),
        "laplace": random.laplace(size=shape),
        "uniform": random.uniform(-1, 1, shape),
        "positive": random.uniform(0, 1, shape),
        "negative": normal * 0.05 - 1,
        "lognormal": np.exp(normal),
        "sparse": np.where(random.random(shape) < 0.1, normal, 0),
        "outlier_columns": normal * np.where(np.arange(shape[1]) % 256 == 7, 50, 1),
        "uneven_rows": normal * np.exp(2 * random.standard_normal((shape[0], 1))),
        "tiny": normal * 1e-5,
        "large": normal * 1e3,
    }
    return {f"{name}.weight": array.astype(np.float32) for name, array in arrays.items()}


def edge_cases(shape=(8, 512)):
    random = np.random.default_rng(1)
    arrays = {
        "zeros": np.zeros(shape),
        "negative_zeros": -np.zeros(shape),
        "constant": np.full(shape, 0.37),
        "equal_extremes": random.choice([-1, -0.3, 0.3, 1], shape),
        "halves": random.integers(-254, 255, shape) / 2 * (np.arange(shape[1]) % 32 > 0)
        + 127 * (np.arange(shape[1]) % 32 == 0),
        "just_below_half": np.where(np.arange(shape[1]) % 32 == 0, 127, 0.49999997)
        * np.ones(shape),
        "subnormal": random.standard_normal(shape) * 1e-41,
    }
    return {f"{name}.weight": array.astype(np.float32) for name, array in arrays.items()}


def degenerate(shape=(8, 512)):
    """Weights whose error is mostly the rounding of their scales."""
    random = np.random.default_rng(0)
    arrays = {
        "constant": np.full(shape, 0.37),
        "negative_constant": np.full(shape, -0.123),
        "two_values": random.choice([-0.02, 0.02], shape),
        "zero_or_one_value": random.choice([0, 0.7], shape),
        "three_values": random.choice([-0.3, 0, 0.3], shape),
        "four_values": random.choice([-1, -0.3, 0.3, 1], shape),
        "ramp": np.linspace(-1, 1, shape[0] * shape[1]).reshape(shape),
        "ramp_in_each_row": np.linspace(-1, 1, shape[1]) * np.ones(shape),
    }
    return {f"{name}.weight": array.astype(np.float32) for name, array in arrays.items()}
