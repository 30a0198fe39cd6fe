"""The carbon intensity of each country's electricity."""

from importlib import resources

from ecoaccel.record.accelerator import Input


def grid_of(country: str | None, declared: float | None = None) -> Input:
    """In g CO2e per kWh."""
    if declared is not None:
        return Input(declared, "declared")
    lines = resources.files(__package__).joinpath("grids.csv").read_text(encoding="utf-8").splitlines()
    table = {name: rest for name, *rest in (line.split(",") for line in lines if not line.startswith("#"))}
    if country in table:
        grams, year = table[country]
        return Input(float(grams), f"{country} in {year}, from Ember and Our World in Data")
    why = f"{country} is not in the table" if country else "no country was given"
    return Input(float(table["world"][0]), f"the world's average, assumed: {why}", assumed=True)
