"""What the steps before a training found, in words, tables and plots."""

from collections.abc import Sequence
from functools import singledispatch
from typing import Literal

from vertree.core.assessment.intervals import Estimate
from vertree.core.model.findings import Compared, Finding, MatchCounts, Profiled, Worth
from vertree.core.render.verdict import METRIC_NAMES, short_figure
from vertree.scenarios.reports.html import Section, page
from vertree.scenarios.reports.ranking import ranking_sections
from vertree.scenarios.reports.whiskers import Whisker, Whiskers

Sign = Literal["", "+"]


def finding_page(finding: Finding, notes: Sequence[str] = ()) -> str:
    """Return the HTML page of a finding, which ends with the job's `notes`."""
    remarks = [Section("Notes", "\n".join(notes))] if notes else []
    return page("vertree: before training", [*finding_sections(finding), *remarks])


def headline_of(finding: Finding) -> str:
    """Return the sentence that a finding opens with."""
    return finding_sections(finding)[0].text.splitlines()[0]


@singledispatch
def finding_sections(finding: Finding) -> list[Section]:
    """Return a finding's sections. The terminal prints their text and tables."""
    raise TypeError(f"{type(finding).__name__} has no words")


@finding_sections.register
def _matches(counts: MatchCounts) -> list[Section]:
    about = "about " if counts.is_rounded else ""

    def rate(count: int) -> str:
        return f"{min(count / counts.rows, 1):.1%}"

    who = "Every partner" if len(counts.matched) > 1 else next(iter(counts.matched))
    text = (
        f"{who} has {about}{counts.common:,} of the label owner's {counts.rows:,} rows, "
        f"or {rate(counts.common)}."
    )
    lines = [[name, f"{about}{count:,}", rate(count)] for name, count in counts.matched.items()]
    return [Section("Who matches", text, [[["partner", "rows that it has", "rate"], *lines]])]


@finding_sections.register
def _profile(profiled: Profiled) -> list[Section]:
    return ranking_sections(profiled)


@finding_sections.register
def _comparison(compared: Compared) -> list[Section]:
    return [_trials(compared) if compared.trials else _partners(compared)]


def _partners(compared: Compared) -> Section:
    metric = METRIC_NAMES[compared.metric]
    sentences = [f"{name} {_worth_in_words(worth)}." for name, worth in compared.partners.items()]
    if compared.joint and compared.alone:
        sentences.append(
            f"With all partners, {metric} is {_figure(compared, compared.joint.value)}. "
            f"For the label owner alone it is {_figure(compared, compared.alone.value)}."
        )
    sentences.append(
        "“Adds” is the lift with that partner only, and “unique” what is lost without it. "
        f"Both are in {metric}, with 95% intervals, {_where(compared)}."
    )
    if compared.join == "left":
        sentences.append("Under a left join, part of either can come from being matched at all.")
    by_figure = {
        "adds": {name: worth.adds for name, worth in compared.partners.items()},
        "unique": {name: worth.unique for name, worth in compared.partners.items()},
    }
    lines = [
        [name, *(_interval(compared, estimates[name], "+") for estimates in by_figure.values())]
        for name in compared.partners
    ]
    titles = {"adds": f"What each adds, in {metric}", "unique": f"What only it has, in {metric}"}
    return Section(
        "What each partner is worth",
        "\n".join(sentences),
        [[["partner", *by_figure], *lines]],
        whiskers=_plots(compared, {titles[key]: by_figure[key] for key in titles}, "+"),
    )


def _worth_in_words(worth: Worth) -> str:
    if worth.adds is None or worth.adds.low is None:
        return "has no verdict, since the held-out rows are too few"
    if _is_above_zero(worth.unique):
        return "improves the model, and no other partner can take its place"
    if _is_above_zero(worth.adds):
        return "improves the model, but shows nothing that the other partners lack"
    return "shows no lift"


def _trials(compared: Compared) -> Section:
    metric = METRIC_NAMES[compared.metric]
    names = [
        ", ".join(f"{key} = {value}" for key, value in trial.settings.items())
        for trial in compared.trials
    ]
    behind = {name: trial.behind_best for name, trial in zip(names, compared.trials, strict=True)}
    close = [name for name in names[1:] if not _is_above_zero(behind[name])]
    sentences = [
        f"The best {metric} is with {names[0]}.",
        f"Not distinguishable from it: {'; '.join(close)}."
        if close
        else "The others are behind it by more than chance explains.",
        f"The figures are {_where(compared)}, with 95% intervals. The best was picked on those "
        "same rows, so its score is a little flattered.",
    ]
    lines = [
        [name, _interval(compared, trial.score), _interval(compared, trial.behind_best)]
        for name, trial in zip(names, compared.trials, strict=True)
    ]
    lines[0][-1] = "best"
    del behind[names[0]]
    return Section(
        "Which settings do best",
        "\n".join(sentences),
        [[["settings", metric, "behind the best"], *lines]],
        whiskers=_plots(compared, {f"How far behind {names[0]}, in {metric}": behind}),
    )


def _plots(
    compared: Compared, by_title: dict[str, dict[str, Estimate | None]], sign: Sign = ""
) -> list[Whiskers]:
    """Plot each title's estimates by name. The plots share one scale, so that they compare."""
    plots = {
        title: [
            Whisker(name, estimate, _interval(compared, estimate, sign))
            for name, estimate in estimates.items()
            if estimate
        ]
        for title, estimates in by_title.items()
    }
    return Whiskers.on_one_scale(plots)


def _is_above_zero(estimate: Estimate | None) -> bool:
    return estimate is not None and estimate.low is not None and estimate.low > 0


def _where(compared: Compared) -> str:
    rows = f"{'about ' if compared.decimals else ''}{compared.rows:,}"
    return (
        f"on {rows} held-out rows"
        if compared.held_out == "test"
        else f"in cross-validation on {rows} rows"
    )


def _figure(compared: Compared, value: float, sign: Sign = "") -> str:
    if compared.decimals and value:
        return f"{value:{sign}.{compared.decimals}f}"
    return short_figure(value, sign)


def _interval(compared: Compared, estimate: Estimate | None, sign: Sign = "") -> str:
    if estimate is None:
        return "-"
    value = _figure(compared, estimate.value, sign)
    if estimate.low is None or estimate.high is None:
        return value
    low, high = (_figure(compared, end, sign) for end in (estimate.low, estimate.high))
    return f"{value} ({low} to {high})"
