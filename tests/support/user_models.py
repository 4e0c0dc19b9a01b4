"""Reads a user's model without fitting a detector, which takes a fraction of the time."""

import numpy as np
from scipy.special import softmax

from abn_drift.networks.user_model import UserModel


def configured(model, x, task=None, output=None, layer=None):
    """Return a `UserModel` that has worked out how to run and read the model on images like `x`."""
    network = UserModel(model, {}, None)
    network.configure(x.astype(np.float32), task, output, layer)
    return network


def response_of(network, x):
    return network(x.astype(np.float32))


def probabilities_of(network, x):
    return softmax(response_of(network, x).perception, axis=1)
