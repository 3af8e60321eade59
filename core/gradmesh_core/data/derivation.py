"""What a model remembers of how its job made columns, so that new rows can be given the same."""

from dataclasses import replace

from msgspec import Struct

from gradmesh_core.data.columns import find, require
from gradmesh_core.data.computing import SITE, defined_or_missing, with_definitions, with_site
from gradmesh_core.data.roles import Roles
from gradmesh_core.data.table import Table, key
from gradmesh_core.data.terms import Term, with_terms
from gradmesh_core.errors import InputError
from gradmesh_core.expressions.tree import Definition, columns_in, labels_sought
from gradmesh_core.wording import listed


class Derivation(Struct, frozen=True):
    definitions: list[Definition] = []  # the job's, and then one for each value in its formula
    terms: list[Term] = []  # its formula's
    roles: Roles = Roles()

    def needed_for(self, names: list[str]) -> tuple[list[Definition], list[str]]:
        """The definitions that lead to these columns, and the file's own columns that they come from."""
        wanted = {key(name): name for name in names}
        used: list[Definition] = []
        for definition in reversed(self.definitions):
            if wanted.pop(key(definition.name), None):
                used.insert(0, definition)
                wanted |= {key(name): name for name in columns_in(definition.value)}
        return used, list(wanted.values())

    def predictors(self, features: list[str]) -> list[str]:
        """The columns, defined or not, from which a model with these features is made."""
        coded = [coding.feature.name for term in self.terms for coding in term.codings]
        return list(dict.fromkeys(coded if self.terms else features))

    def labelled(self) -> list[str]:
        """Columns that must be read as labels, to keep their spelling."""
        compared = (column for column, _ in labels_sought(*(each.value for each in self.definitions)))
        codings = (coding for term in self.terms for coding in term.codings)
        return [*compared, *(coding.feature.name for coding in codings if coding.feature.levels is not None)]

    def has(self, table: Table, name: str) -> bool:
        """Whether the table has this column, or all that it is defined from."""
        return all(find(table, source) is not None for source in self.needed_for([name])[1])

    def defined(self, table: Table, names: list[str], site: str | None = None, min_count: int = 1) -> Table:
        """The table with these columns under these very names. `site` names the one that holds it."""
        used, sources = self.needed_for(names)
        if site is not None and SITE in map(key, sources):
            table = with_site(table, site)
        table = with_definitions(table, used)
        made = {name: defined_or_missing(name, require(table, name), min_count) for name in names}
        return replace(table, columns=table.columns | made)

    def applied(
        self, table: Table, features: list[str], more: list[str], site: str | None = None, min_count: int = 1
    ) -> Table:
        """The table that a model with these features takes, with `more` columns, such as its target."""
        if (roles := self.roles.in_score).columns:
            if site is None and (lacking := [name for name in roles.columns if not self.has(table, name)]):
                sources = listed(self.needed_for(lacking)[1])
                raise InputError(f"the model's exposure or offset needs {sources}; add it to the rows")
            offsets = roles.attached(self.defined(table, roles.columns, site, min_count)).roles
            table = replace(table, roles=table.roles | offsets)
        if not self.definitions:
            return table
        table = self.defined(table, [*self.predictors(features), *more], site, min_count)
        return with_terms(table, self.terms, more) if self.terms else table
