import importlib.util

import pytest


@pytest.fixture(autouse=True)
def in_a_folder_with_transformers(need, tmp_path, monkeypatch):
    need(importlib.util.find_spec("transformers"), "transformers")
    monkeypatch.chdir(tmp_path)
