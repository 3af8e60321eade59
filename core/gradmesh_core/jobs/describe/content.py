"""What `describe` finds."""

from gradmesh_core.jobs.describe.sheets import sheets_of
from gradmesh_core.jobs.describe.table import Records
from gradmesh_core.jobs.exhibits import Chart, Sheet


class Table1(Records, frozen=True):
    def sheets(self) -> list[Sheet]:
        return sheets_of(self)

    def charts(self) -> list[Chart]:
        return []

    def methods(self) -> str:
        text = (
            "Numeric variables are given as mean (standard deviation) and median [first quartile, third "
            "quartile], and categorical ones as counts and percentages of the non-missing values."
        )
        if self.min_count > 1:
            text += (
                f" Counts under {self.min_count}, and those from which they could be worked out, are given "
                f"as ranges or withheld. Pooled quartiles are within about {self.min_count} ranks of exact."
            )
        return text
