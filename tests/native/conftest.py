import itertools

import pytest

from samediff.backends.native import table


@pytest.fixture
def kernels(monkeypatch):
    """The kinds of those in each table that is written."""
    tables, write = [], table.Table.__init__

    def noting(self, *arguments):
        write(self, *arguments)
        tables.append([*itertools.chain(*self.kernels.values())])

    monkeypatch.setattr(table.Table, "__init__", noting)
    return tables
