"""Simulated lots: the bay time that the gate saves, and the cards that it lets through."""

import statistics
from concurrent.futures import ProcessPoolExecutor
from itertools import repeat

from tests.support.lot_simulation import Lot, run_lot
from tests.support.records import simulate

SEEDS = range(20)
AGED = [Lot(years, celsius, bounded) for bounded in (False, True) for years, celsius in ((3, 70), (6, 65), (6, 70))]
LATE = [Lot(3, late_share=share, late_from=start) for share in (0.25, 0.1, 0.02) for start in (0, 30)]


def main():
    template = simulate("a100")
    print(f"Gate, simulated: 100 servers of 8 cards, {len(SEEDS)} seeds")
    with ProcessPoolExecutor() as pool:
        for lot in AGED + LATE:
            runs = list(pool.map(run_lot, repeat(lot), repeat(template), SEEDS))

            def mean(name, runs=runs):
                return statistics.fmean(getattr(run, name) for run in runs)

            if lot.late_share:
                print(
                    f"  {lot.late_share:.0%} late faults from server {lot.late_from + 1}: "
                    f"{sum(run.returned for run in runs)} lots stay in or return to calibration; "
                    f"of {mean('late_faults'):.1f} faulty cards, {mean('slipped_before_return'):.1f} slip first "
                    f"(at most {max(run.slipped_before_return for run in runs)}), {mean('overgraded'):.1f} in all"
                )
            else:
                print(
                    f"  {lot.years} years at {lot.celsius} C, scatter as {'limits' if lot.bounded else 'deviations'}: "
                    f"{mean('saved'):.1%} saved (target 66%), {sum(run.overgraded for run in runs)} graded too well"
                )


if __name__ == "__main__":
    main()
