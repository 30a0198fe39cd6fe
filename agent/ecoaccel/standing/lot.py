"""The working out of a lot's standing: each of its servers and devices, once its events have been folded."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from ecoaccel.assess.drives.verdict import disposition_of, next_step
from ecoaccel.assess.findings import finding
from ecoaccel.policy import Policy, current
from ecoaccel.record.record import Record
from ecoaccel.record.resale import HigherCount
from ecoaccel.standing.cards import card_findings, higher_counts
from ecoaccel.standing.cases import CardCase, Case, DriveCase
from ecoaccel.standing.chronology import Moment
from ecoaccel.standing.events import Answered, Audit, Event, Requirement, Seen, in_time_order
from ecoaccel.standing.fold import Fold, ServerHistory
from ecoaccel.standing.lot_standing import LotStanding
from ecoaccel.standing.questions import Question, day_at
from ecoaccel.standing.servers import Issue, ServerStanding, clearing_faults, policy_faults, server_faults
from ecoaccel.standing.summary import Sighting, summary_of
from ecoaccel.standing.trails import Doubt, Trail

# Grades a card afresh, which takes its whole record.
Regrade = Callable[[Seen, tuple[HigherCount, ...]], Sighting]


def standing_of(
    events: Iterable[Event],
    lot: int,
    requirement: Requirement,
    answered: Iterable[Answered] = (),
    policy: Policy | None = None,
    regrade: Regrade | None = None,
) -> LotStanding:
    """By the current policy, unless another is given."""
    fold = Fold(lot, requirement, answered, policy or current())
    for event in in_time_order(events, fold.policy):
        fold.take(event)
    doubts = _questions_of_identity(fold)
    drives = dict(_drive_cases(fold, doubts))
    cards = dict(_card_cases(fold, doubts, regrade))
    only_glimpsed = {audit.server for audit in fold.uncounted}
    servers = {
        number: ServerStanding(
            server.latest, _issues(fold, server, drives, cards), server.is_erased, server.ending, server.unfinished
        )
        for number, server in fold.servers.items()
        if server.latest or server.drives or server.ending or number in only_glimpsed
    }
    credited = [case.seen for trail, case in cards.items() if _is_credited_here(fold, trail, case)]
    return LotStanding(
        servers=servers,
        drives=list(drives.values()),
        cards=list(cards.values()),
        credited=credited,
        decisions=fold.decisions,
        audits=fold.audits,
        answered=fold.answers.given_in(lot),
        uncounted=list(fold.uncounted),
        unseen=fold.unseen,
        seen_elsewhere=fold.seen_elsewhere,
        requirement=requirement,
        policy=fold.policy,
    )


def standing_after(records: Sequence[Record]) -> LotStanding:
    """Of one machine, numbered 0, after these recomputed audits of it in turn. Each is held only to its own job."""
    audits = []
    for number, record in enumerate(records):
        finished = int(record.finished_at.timestamp())
        audits.append(Audit.made_on(0, number, Moment(number, finished, finished), 0, summary_of(record)))
    return standing_of(audits, 0, Requirement())


def is_done(records: Sequence[Record]) -> bool:
    return any(server.is_done for server in standing_after(records).servers.values())


def is_erased(records: Sequence[Record]) -> bool:
    return any(server.is_erased for server in standing_after(records).servers.values())


def _questions_of_identity(fold: Fold) -> dict[Trail, list[Question]]:
    """A doubt is put to a person only where the answer would change something."""
    asked = defaultdict(list)
    for doubt in fold.trails.doubts:
        is_of_cards = doubt.later.last.device.kind == "card"
        for trail in _cards_held_by(fold, doubt) if is_of_cards else _drives_held_by(fold, doubt):
            asked[trail].append(doubt.question)
    return asked


def _drives_held_by(fold: Fold, doubt: Doubt) -> list[Trail]:
    earlier, later = fold.drives[doubt.earlier], fold.drives[doubt.later]
    if not later.last or not earlier.basis:
        return []
    if not earlier.last:
        # The earlier is another lot's, whose bad news would come along. An erase here answers all but a destruction.
        is_bad = earlier.is_destroyed or (bool(earlier.bad_news) and not later.has_erase)
        return [doubt.later] if is_bad and not later.is_destroyed else []
    job = fold.requirement.job
    ends = {(state.is_destroyed, bool(state.open_findings(job))) for state in (earlier, later)}
    if len(ends) == 1:
        return []
    return [trail for trail in (doubt.earlier, doubt.later) if not fold.drives[trail].is_beyond_reach]


def _cards_held_by(fold: Fold, doubt: Doubt) -> list[Trail]:
    earlier, later = fold.cards[doubt.earlier], fold.cards[doubt.later]
    if bool(earlier.failures) == bool(later.failures):
        return []
    # A failure in its next life does not reopen the lot that it has left.
    return [doubt.earlier, doubt.later] if fold.lot in later.basis else []


def _drive_cases(fold: Fold, doubts: dict[Trail, list[Question]]) -> Iterator[tuple[Trail, DriveCase]]:
    suspects = {doubt.earlier for doubt in fold.trails.doubts if _has_failed_since(fold, doubt)}
    for trail, state in fold.drives.items():
        if not (state.basis and state.last):
            continue
        server, faults = fold.homes.get(trail), state.open_findings(fold.requirement.job)
        is_placed = state.last.audit.counts and not state.is_loose
        has_left = server is not None and is_placed and trail not in fold.servers[server].present
        if faults and has_left and disposition_of(faults) != "destroy":
            faults = (finding("drive_gone"), *faults)
        questions = (*doubts.get(trail, ()), *(state.questions if faults else ()))
        if failure := None if faults else fold.rechecks.doubt_about(state):
            faults = (finding("erase_in_doubt", day=day_at(failure.moment.claimed)),)
        case = DriveCase(
            seen=state.basis,
            server=server,
            sightings=trail.sightings,
            faults=faults,
            questions=questions,
            ending=state.ending,
            standing=state,
            may_have_failed_since=trail in suspects,
            doubted_at=failure.moment.claimed if failure else 0,
        )
        yield trail, case


def _has_failed_since(fold: Fold, doubt: Doubt) -> bool:
    """Whether the later of two drives is another lot's, and had bad news after this lot last saw the earlier."""
    earlier, later = fold.drives.get(doubt.earlier), fold.drives.get(doubt.later)
    if not (earlier and earlier.last and later) or later.last:
        return False
    is_since = doubt.later.last.audit.moment.claimed > earlier.last.audit.moment.claimed
    return is_since and bool(later.bad_news or later.is_destroyed)


def _card_cases(
    fold: Fold, doubts: dict[Trail, list[Question]], regrade: Regrade | None
) -> Iterator[tuple[Trail, CardCase]]:
    for trail, state in fold.cards.items():
        basis = state.basis.get(fold.lot)
        if not basis:
            continue
        server, failures = basis.audit.server, state.failures_in(fold.lot) if fold.policy.card_failures_stick else []
        # A card that did not answer has no name, and is no card of the lot once an audit finds its place empty.
        is_nameless = not (basis.device.grade or basis.device.names)
        if is_nameless and server is not None and basis.audit is not fold.servers[server].latest:
            continue
        order = [state.questions[fold.lot]] if fold.lot in state.questions else []
        is_retested = basis.place in state.retests
        higher: tuple[HigherCount, ...] = ()
        ending = state.endings.get(fold.lot)
        if regrade and trail.sightings[1:] and "counts_were_higher" in fold.policy.codes:
            higher = higher_counts(basis, trail.sightings)
            basis = Seen(basis.audit, regrade(basis, higher)) if higher else basis
        faults = card_findings(basis, failures, is_retested, fold.requirement.job_for(server))
        if fold.lot in state.alarms and "destroyed_card_seen" in fold.policy.codes:
            faults = (finding("destroyed_card_seen"), *faults)
        case = CardCase(
            seen=basis,
            server=server,
            sightings=trail.sightings,
            faults=() if ending else faults,
            questions=() if ending else (*doubts.get(trail, ()), *order),
            ending=ending,
            higher_counts=higher,
            failures=state.failures,
            has_failed=bool(failures),
            is_retested=is_retested,
            lifted=state.lifted,
        )
        yield trail, case


def _is_credited_here(fold: Fold, trail: Trail, case: CardCase) -> bool:
    """A card's carbon counts once, in the first lot that passes it."""
    state = fold.cards[trail]
    passes = (lot for lot, seen in state.basis.items() if seen.device.carbon[0] and not state.failures_in(lot))
    return next(passes, None) == fold.lot and bool(case.seen.device.carbon[0]) and not (case.questions or case.ending)


def _issues(
    fold: Fold, server: ServerHistory, drives: dict[Trail, DriveCase], cards: dict[Trail, CardCase]
) -> tuple[Issue, ...]:
    issues = [issue for trail in server.drives for issue in issues_of(drives[trail])]
    if server.ending:
        return tuple(issues)
    if server.is_requeued and "requeued" in fold.policy.codes:
        issues.append(Issue(finding("requeued")))
    if server.unfinished:
        issues.append(Issue(finding("audit_under_way")))
    if latest := server.latest:
        # Where no card started, the server's one finding speaks for them all.
        issues += (each for each in _card_issues(fold, latest, cards) if each.finding.code != "card_not_started")
        issues += map(Issue, policy_faults(latest, fold.requirement.job_for(latest.server)))
        issues += map(Issue, server_faults(latest, fold.contents(server, latest), fold.requirement))
        issues += map(Issue, clearing_faults(latest, server.cleared, fold.requirement.job))
        if server.rejected is latest:
            issues.append(Issue(finding("sanitization_rejected")))
        if server.question and not any(each.question and each.question.key == server.question.key for each in issues):
            issues.append(Issue(server.question.finding, question=server.question))
    elif not server.unfinished:
        issues.append(Issue(finding("no_counted_audit")))
    return tuple(sorted(issues, key=lambda issue: (not issue.is_alarm, issue.finding.severity != "fail")))


def _card_issues(fold: Fold, latest: Audit, cards: dict[Trail, CardCase]) -> Iterator[Issue]:
    for seen in (Seen(latest, each) for each in latest.summary.sightings if each.kind == "card"):
        case = cards.get(fold.trails.at[seen.place])
        if case and case.server == latest.server:
            yield from issues_of(case)
        # It has moved on to another server, and this one has not been audited without it.
        elif fault := next_step(seen.device.findings):
            yield Issue(fault, seen)


def issues_of(case: Case) -> Iterator[Issue]:
    if fault := next_step(case.faults):
        yield Issue(fault, case.seen)
    yield from (Issue(question.finding, case.seen, question) for question in case.questions)
