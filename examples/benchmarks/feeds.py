"""False alarms and power on real feeds in their real order."""

import warnings
from functools import cache, cached_property

import cameras
import faults
import numpy as np
from cameras import CLIPS, FIXED
from lab import ALPHA, open_lab
from PIL import Image
from tables import table

from abn_drift import ABNDrift, ABNDriftOnline
from abn_drift.cautions import DriftWarning
from abn_drift.networks import load_abn, save_abn, train_abn
from abn_drift.signals.families import NOVELTY, STANDOUT
from abn_drift.signals.table import Signals

DAY = "day"
LENGTHS = {
    **dict.fromkeys(FIXED, (DAY, 6)),
    "signs": (100, 20),
    "drives": (20,),
    **dict.fromkeys(CLIPS, (25,)),
}
WHOLE_DEALS = {"bay": 2, "lake": 3, "signs": 3, "drives": 6, **dict.fromkeys(CLIPS, 1)}
SHARED_DEALS = 20
REFERENCE_DAYS, REFIT_EVERY = {"bay": 60, "lake": 16}, {"bay": 9, "lake": 1}
ERT, WARM_UP, LONGEST_DELAY = 1000, 40, 100
HEALTHY = "healthy"


def faults_for(name):
    """Return the faults for a feed. A moving camera cannot be moved, and the exposure of signs varies."""
    if name in CLIPS:
        return []
    unfit = {"drives": ["moved"], "signs": ["moved", "exposure"]}.get(name, [])
    return [fault for fault in cameras.FAULTS if fault.__name__ not in unfit]


def title_of(fault):
    return fault.__name__.replace("_", " ") if fault else HEALTHY


class Bench:
    """One feed, with the trials that are run on it. A *deal* is one random split of its periods."""

    def __init__(self, lab, name):
        self.lab, self.name = lab, name
        self.signals = cache(self.signals)

    @cached_property
    def feed(self):
        feed = cameras.load(self.name, self.lab.args.data)
        return feed.take(feed.period < 20) if self.lab.quick else feed

    @cached_property
    def clean(self):
        return cameras.saved(self.feed.frames)

    def frames(self, fault, rows=slice(None)):
        return cameras.saved(fault(self.feed.frames[rows])) if fault else self.clean[rows]

    def deal(self, seed):
        """Return the rows of a random half of the periods, for the reference, and those of the rest."""
        periods = np.random.default_rng(seed).permutation(self.feed.period[-1] + 1)
        chosen = np.isin(self.feed.period, periods[: len(periods) // 2])
        return np.flatnonzero(chosen), np.flatnonzero(~chosen)

    def batches(self, rows, length):
        """Divide `rows` into days, or into runs of this length. Each batch holds indices into `rows`."""
        if length == DAY:
            period = self.feed.period[rows]
            return [np.flatnonzero(period == day) for day in np.unique(period)]
        return np.arange(len(rows) // length * length).reshape(-1, length)

    def trials(self, decide, rows, lengths=None):
        """Return each batch's period and result, by length. `decide` takes indices into `rows`."""
        return {
            str(length): [
                [int(self.feed.period[rows[batch[0]]]), *decide(batch)]
                for batch in self.batches(rows, length)
            ]
            for length in lengths or LENGTHS[self.name]
        }

    def result(self, key, compute):
        return self.lab.result(f"feeds-{self.name}-{key}", lambda _: compute())

    def whole(self, seed):
        """Run one deal through the default detector, from images to verdict."""

        def compute():
            old, new = self.deal(seed)
            cd = ABNDrift(self.clean[old], "pytorch", verbose=0)
            found = {HEALTHY: self.trials(lambda batch: verdict(cd, self.clean[new[batch]]), new)}
            for fault in faults_for(self.name):
                signals = cd.signals(self.frames(fault, new))
                found[title_of(fault)] = self.on_signals(cd, signals, new)
            return found

        return self.result(f"whole-{seed}", compute)

    def on_signals(self, cd, signals, rows, lengths=None):
        return self.trials(lambda batch: verdict(cd, signals.take(batch)), rows, lengths)

    @cached_property
    def network(self):
        """One ABN for the many fits below, trained on another camera."""
        path = self.lab.out / f"feeds-{self.name}-abn.safetensors"
        if not path.exists():
            size = self.clean.shape[2], self.clean.shape[1]
            other = cameras.load("drives", self.lab.args.data).frames
            frames = np.stack([Image.fromarray(frame).resize(size) for frame in other])
            epochs = 1 if self.lab.quick else None
            save_abn(train_abn(frames, backend="pytorch", epochs=epochs, verbose=0), path)
        return load_abn(path, "pytorch")

    def fit(self, rows, **options):
        return ABNDrift(self.clean[rows], model=self.network, verbose=0, **options)

    def signals(self, fault):
        """Return all frames' signals. Apart from novelty, they are the same for any detector on `network`."""

        def compute():
            found = self.encoder.signals(self.frames(fault))
            return {**found.columns, "name": np.arange(len(found))}

        return Signals(self.lab.arrays(f"feeds-{self.name}-{title_of(fault)}", compute))

    @cached_property
    def encoder(self):
        return self.fit(slice(None, None, 20))

    def shared(self, seed):
        """Run one deal through the batch and the online detector, on cached signals."""

        def compute():
            old, new = self.deal(100 + seed)
            cd = self.fit(old)
            healthy = cd.signals(self.clean[new])
            # Novelty rests on each fit's own memory. It is taken from the healthy frames, so finds no fault.
            novelty = {family.column: healthy[family.column] for family in (NOVELTY, STANDOUT)}

            def signals_of(fault):
                return self.signals(fault).take(new).with_columns(novelty)

            found = {
                title_of(fault): self.on_signals(cd, signals_of(fault), new, [DAY])
                for fault in (None, *faults.OTHER)
            }
            return {**found, "online": self.online(cd, signals_of, np.random.default_rng(seed))}

        return self.result(f"shared-{seed}", compute)

    def online(self, cd, signals_of, rng):
        online = ABNDriftOnline.from_detector(cd, ERT, 1)
        healthy = signals_of(None)

        def alarms(signals):
            """Yield the times of the alarms, with a reset after each."""
            done = 0
            while done < len(signals):
                online.reset_state()
                fired = online.predict_many(signals.take(slice(done, None)))["data"]["is_drift"]
                if not fired.any():
                    return
                done += fired.argmax() + 1
                yield done

        found = {"frames": len(healthy), "alarms": len(list(alarms(healthy)))}
        for fault in cameras.FAULTS:
            faulty = signals_of(fault)
            delays = []
            for start in rng.integers(WARM_UP, max(len(healthy) - LONGEST_DELAY, WARM_UP + 1), 5):
                parts = (
                    healthy.take(slice(start - WARM_UP, start)),
                    faulty.take(slice(start, start + LONGEST_DELAY)),
                )
                times = (t - WARM_UP for t in alarms(Signals.concatenate(parts)) if t > WARM_UP)
                delays.append(next(times, np.inf))
            found[title_of(fault)] = delays
        return found

    def later(self, rolling):
        """Test each later healthy day against the first days or, if `rolling`, against the latest."""

        def compute():
            period = self.feed.period
            found = []
            days = 10 if self.lab.quick else REFERENCE_DAYS[self.name]
            step = REFIT_EVERY[self.name] if rolling and not self.lab.quick else len(period)
            for first in range(days, period[-1] + 1, step):
                cd = self.fit((period >= first - days) & (period < first))
                rows = np.flatnonzero((period >= first) & (period < first + step))
                found += self.on_signals(cd, cd.signals(self.clean[rows]), rows, [DAY])[DAY]
            return {HEALTHY: {DAY: found}}

        return self.result("rolling" if rolling else "forward", compute)


def verdict(cd, x):
    data = cd.predict(x)["data"]
    return data["p_val"], data["status"]


def gathered(deals, title, length):
    return [trial for deal in deals for trial in deal[title][str(length)]]


def rate(trials, level=ALPHA):
    return 100 * np.mean([p < level for _, p, _ in trials])


def with_interval(trials, level=ALPHA):
    """A period's trials agree from deal to deal, so the 95% interval resamples whole periods."""
    _, period = np.unique([trial[0] for trial in trials], return_inverse=True)
    hits, counts = np.bincount(period, [p < level for _, p, _ in trials]), np.bincount(period)
    picks = np.random.default_rng(0).integers(len(counts), size=(2000, len(counts)))
    low, high = 100 * np.quantile(hits[picks].sum(1) / counts[picks].sum(1), [0.025, 0.975])
    # With no alarm there is nothing to resample, and the rule of three gives the bound.
    if not hits.any():
        high = min(300 / len(counts), 100)
    return f"{rate(trials, level):.1f} ({low:.0f}-{high:.0f})"


def unknown(trials):
    return sum(status == "unknown" for *_, status in trials)


def healthy_row(titles, trials):
    rates = with_interval(trials), with_interval(trials, 0.01)
    return [*titles, f"{len(trials):,}", *rates, unknown(trials)]


def power_row(titles, deals, length, kinds):
    each = {f: gathered(deals, title_of(f), length) for f in kinds if title_of(f) in deals[0]}
    rates = [f"{rate(each[f]):.0f}" if f in each else "-" for f in kinds]
    mean = np.mean([rate(trials) for trials in each.values()])
    healthy = gathered(deals, HEALTHY, length)
    missed = sum(map(unknown, each.values()))
    return [*titles, f"{len(healthy):,}", f"{rate(healthy):.1f}", *rates, f"**{mean:.1f}**", missed]


def interleaved(benches):
    deals = {
        b.name: [b.whole(s) for s in range(b.lab.trials(WHOLE_DEALS[b.name], 1))] for b in benches
    }
    cells = [(name, length) for name in deals for length in LENGTHS[name]]
    table(
        "Healthy batches that alarm, interleaved, through the whole detector",
        ["feed", "batch", "trials", "% at 0.05", "% at 0.01", "unknown"],
        [
            healthy_row([name, length], gathered(deals[name], HEALTHY, length))
            for name, length in cells
        ],
    )
    table(
        "The six faults, interleaved: % detected",
        ["feed", "batch", "trials", HEALTHY, *map(title_of, cameras.FAULTS), "mean", "unknown"],
        [
            power_row([name, length], deals[name], length, cameras.FAULTS)
            for name, length in cells
            if faults_for(name)
        ],
    )


def shared(benches):
    fixed = [b for b in benches if b.name in FIXED]
    deals = {b.name: [b.shared(s) for s in range(b.lab.trials(SHARED_DEALS, 1))] for b in fixed}
    table(
        "The ten other faults, by day: % detected",
        ["feed", "trials", HEALTHY, *map(faults.marked, faults.OTHER), "mean", "unknown"],
        [power_row([name], each, DAY, faults.OTHER) for name, each in deals.items()],
    )
    rows = []
    for name, each in deals.items():
        runs = [deal["online"] for deal in each]
        frames, alarms = (sum(run[key] for run in runs) for key in ("frames", "alarms"))
        delays = [[d for run in runs for d in run[title_of(f)]] for f in cameras.FAULTS]
        medians = [
            f"{np.median(d):g}".replace("inf", "over 100") for d in (*delays, np.ravel(delays))
        ]
        rows.append(
            [name, f"{frames:,}", alarms, f"{frames / alarms:,.0f}" if alarms else "-", *medians]
        )
    table(
        f"Online at ert={ERT}: false alarms, and the median delay in frames",
        [
            "feed",
            "healthy frames",
            "alarms",
            "frames for each",
            *map(title_of, cameras.FAULTS),
            "all",
        ],
        rows,
    )


def later(benches):
    rows = []
    for how in ("rolling", "forward"):
        each = {b.name: b.later(how == "rolling")[HEALTHY][DAY] for b in benches if b.name in FIXED}
        each["both"] = [[f"{k}{day}", *rest] for k, days in each.items() for day, *rest in days]
        rows += [healthy_row([how, name], days) for name, days in each.items() if days]
    table(
        "Later healthy days that alarm",
        ["reference", "feed", "days", "% at 0.05", "% at 0.01", "unknown"],
        rows,
    )


def main():
    parts = {part.__name__: part for part in (interleaved, shared, later)}
    choice = {"nargs": "+", "choices": parts, "default": list(parts)}
    lab = open_lab(__doc__, ("--parts", choice), names=cameras.NAMES)
    warnings.simplefilter("ignore", DriftWarning)
    benches = [Bench(lab, name) for name in lab.names]
    for name in lab.args.parts:
        parts[name](benches)


if __name__ == "__main__":
    main()
