"""Datasets of images, which lie on disk as torchvision lays them out."""

from reftorch.base.names import explain_missing
from reftorch.vision.datasets.cifar import CIFAR10
from reftorch.vision.datasets.fakedata import FakeData
from reftorch.vision.datasets.folder import ImageFolder
from reftorch.vision.datasets.mnist import MNIST, FashionMNIST
from reftorch.vision.datasets.vision import VisionDataset

__all__ = ["CIFAR10", "MNIST", "FakeData", "FashionMNIST", "ImageFolder", "VisionDataset"]

__getattr__ = explain_missing(__name__)
