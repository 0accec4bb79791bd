from xml.etree import ElementTree

import pytest


@pytest.fixture
def drawn():
    """The elements of a picture that have a tag. Parsing checks that it is well-formed."""

    def find(picture, tag):
        return ElementTree.fromstring(picture._repr_svg_()).findall(f".//{{*}}{tag}")

    return find
