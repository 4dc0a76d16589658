import keras

from lossprobe.candidates.arrays import adapter_for
from lossprobe.candidates.arrays.adapter import Adapter


def create(device: str) -> Adapter:
    """Keras computes on its backend's arrays."""
    return adapter_for(keras.backend.backend(), device)
