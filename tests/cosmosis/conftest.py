import pytest


@pytest.fixture(autouse=True)
def in_a_folder_with_spaces(folder_with_spaces):
    pass
