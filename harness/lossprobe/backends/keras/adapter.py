import keras

from lossprobe.backends import adapter_for
from lossprobe.backends.adapter import Adapter


def create(device: str) -> Adapter:
    """Keras computes on its backend's arrays."""
    return adapter_for(keras.backend.backend(), device)
